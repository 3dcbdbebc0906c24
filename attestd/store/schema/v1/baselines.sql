CREATE TABLE baselines (
    owner TEXT NOT NULL,
    tag TEXT NOT NULL,
    assertion_count BIGINT NOT NULL,
    passed BIGINT NOT NULL,
    soft_failed BIGINT NOT NULL,
    hard_failed BIGINT NOT NULL,
    total_cost DOUBLE PRECISION NOT NULL,
    total_duration_ms BIGINT NOT NULL,
    pinned_at TEXT NOT NULL,
    document $blob NOT NULL,
    PRIMARY KEY (owner, tag)
);
