-- Checks read only `counts`, which is small, so it stands before the labels.
CREATE TABLE calibrations (
    owner TEXT NOT NULL,
    project TEXT NOT NULL,
    judge_key TEXT NOT NULL,
    counts $blob NOT NULL,
    document $blob NOT NULL,
    PRIMARY KEY (owner, project, judge_key)
);
