ALTER TABLE result_runs ADD COLUMN project TEXT NOT NULL DEFAULT '';
ALTER TABLE result_runs ADD COLUMN suite TEXT NOT NULL DEFAULT '';
ALTER TABLE result_runs ADD COLUMN branch TEXT NOT NULL DEFAULT '';
ALTER TABLE result_runs ADD COLUMN commit_id TEXT NOT NULL DEFAULT '';
CREATE INDEX result_runs_by_project ON result_runs (owner, project, ran_at, seq);
DROP VIEW shown_results;
ALTER TABLE results ADD COLUMN project TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN reviewed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN problems TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN names TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN words TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN reported $blob;
CREATE INDEX results_by_run_and_test ON results (run, test_key, status);
CREATE INDEX results_reviewed ON results (id) WHERE reviewed = 1;
CREATE INDEX results_reviewed_by_run ON results (run, status, id) WHERE reviewed = 1;
CREATE VIEW shown_results AS SELECT * FROM results
    WHERE coalesce(recording, 0) NOT IN (SELECT seq FROM result_recordings WHERE fingerprint IS NULL);
-- Both are null for a trace that the user asked to store, which no bound removes.
ALTER TABLE result_traces ADD COLUMN bounded_bytes BIGINT;
ALTER TABLE result_traces ADD COLUMN last_pass_of TEXT;
CREATE INDEX result_traces_bounded ON result_traces (owner, recording, trace_key, bounded_bytes)
    WHERE bounded_bytes IS NOT NULL;
CREATE INDEX result_traces_passing ON result_traces (owner, last_pass_of) WHERE last_pass_of IS NOT NULL;
