"""Apart from the message types, so that the relay starts without loading msgspec."""

# The variables that belong to a session. Clients forward these, and no others, to a shared daemon.
SESSION_VARIABLES = (
    "ATTEST_SIMULATION",
    "ATTEST_MAX_JUDGE_CALLS",
    "ATTEST_BUDGET_USD",
    "ATTEST_MAX_SOFT_FAILURES",
    "ATTEST_RUN_ID",
    "ATTEST_ENGINE_TIMEOUT",
    "ATTEST_JUDGE_TIMEOUT_S",
    "ATTEST_JUDGE_MODEL",
    "ATTEST_JUDGE_META_EVAL",
    "ATTEST_EMBEDDING_MODEL",
    "ATTEST_EVAL_CONCURRENCY",
)
