CREATE TABLE ledger (
    owner TEXT NOT NULL,
    account TEXT NOT NULL,
    calls BIGINT NOT NULL,
    usd TEXT NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, account)
);
CREATE INDEX ledger_by_age ON ledger (updated_at);
CREATE TABLE model_cache (
    owner TEXT NOT NULL,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    used_at DOUBLE PRECISION NOT NULL,
    payload $blob NOT NULL,
    PRIMARY KEY (owner, kind, digest)
);
CREATE INDEX model_cache_by_use ON model_cache (owner, kind, used_at);
CREATE TABLE model_cache_size (
    owner TEXT NOT NULL,
    kind TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (owner, kind)
);
