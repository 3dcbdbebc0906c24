CREATE TABLE result_totals (
    owner TEXT PRIMARY KEY,
    passed BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    errors BIGINT NOT NULL DEFAULT 0,
    reviewed BIGINT NOT NULL DEFAULT 0,
    corrected BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE result_runs (
    seq $serial,
    owner TEXT NOT NULL,
    run_id TEXT NOT NULL,
    source TEXT NOT NULL DEFAULT '',
    ran_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    stored_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    cost_usd DOUBLE PRECISION NOT NULL DEFAULT 0,
    simulated BIGINT NOT NULL DEFAULT 0,
    budget_exceeded BIGINT NOT NULL DEFAULT 0,
    ever_reviewed BIGINT NOT NULL DEFAULT 0,
    passed BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0,
    errors BIGINT NOT NULL DEFAULT 0,
    reviewed BIGINT NOT NULL DEFAULT 0,
    corrected BIGINT NOT NULL DEFAULT 0,
    UNIQUE (owner, run_id)
);
CREATE INDEX result_runs_by_time ON result_runs (owner, ran_at, seq);
CREATE INDEX result_runs_to_prune ON result_runs (owner, ever_reviewed, stored_at);
CREATE TABLE result_recordings (
    seq $serial,
    owner TEXT NOT NULL,
    run BIGINT NOT NULL,
    fingerprint TEXT,
    writer TEXT,
    written_at DOUBLE PRECISION NOT NULL,
    UNIQUE (run, fingerprint)
);
CREATE INDEX result_recordings_by_content ON result_recordings (fingerprint, written_at);
CREATE TABLE result_traces (
    owner TEXT NOT NULL,
    recording BIGINT NOT NULL,
    trace_key TEXT NOT NULL,
    deflated $blob NOT NULL,
    PRIMARY KEY (recording, trace_key)
);
CREATE TABLE results (
    id $serial,
    owner TEXT NOT NULL,
    run BIGINT NOT NULL,
    recording BIGINT,
    ran_at DOUBLE PRECISION NOT NULL,
    test_key TEXT NOT NULL,
    status TEXT NOT NULL,
    original_status TEXT NOT NULL,
    test_id TEXT NOT NULL,
    name TEXT NOT NULL,
    file TEXT NOT NULL,
    line BIGINT NOT NULL,
    test_metrics $blob NOT NULL,
    annex $blob NOT NULL
);
CREATE INDEX results_by_run ON results (run, status, id, recording);
CREATE INDEX results_by_test ON results (owner, test_key, ran_at, id);
CREATE INDEX results_by_recording ON results (recording, run);
CREATE VIEW shown_results AS SELECT * FROM results
    WHERE coalesce(recording, 0) NOT IN (SELECT seq FROM result_recordings WHERE fingerprint IS NULL);
