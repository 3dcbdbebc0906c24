CREATE TABLE history (
    seq $serial,
    owner TEXT NOT NULL,
    assertion_id TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    type TEXT NOT NULL,
    score DOUBLE PRECISION NOT NULL,
    status TEXT NOT NULL,
    recorded_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX history_by_assertion ON history (owner, assertion_id, seq);
