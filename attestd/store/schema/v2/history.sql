-- The project's key. Empty for a score of format 1, until a project records the same assertion.
ALTER TABLE history ADD COLUMN project TEXT NOT NULL DEFAULT '';
DROP INDEX history_by_assertion;
CREATE INDEX history_by_assertion ON history (owner, assertion_id, seq, project);
CREATE INDEX history_without_project ON history (owner, assertion_id) WHERE project = '';
