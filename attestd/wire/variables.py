"""A session's variables. Apart from the message types, so that the relay starts without loading msgspec."""

from collections.abc import Mapping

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
    "ATTEST_PROJECT",
    "ATTEST_BRANCH",
    "ATTEST_COMMIT",
)

# The words for a variable that is a switch. They are those that pydantic reads in `Settings`.
ON_WORDS = ("1", "true", "yes", "on", "t", "y")
OFF_WORDS = ("", "0", "false", "no", "off", "f", "n")


def is_on(value: str | None) -> bool:
    return value is not None and value.strip().lower() in ON_WORDS


def is_ci(environ: Mapping[str, str]) -> bool:
    return environ.get("CI", "").strip().lower() not in ("", "0", "false")


def socket_in(environ: Mapping[str, str]) -> str:
    """Not one of `Settings`: it decides whether this process needs them, and the relay is quick by not loading them."""
    return environ.get("ATTEST_SOCKET", "").strip()


def run_id_in(environ: Mapping[str, str]) -> str | None:
    return environ.get("ATTEST_RUN_ID", "").strip() or environ.get("PYTEST_XDIST_TESTRUNUID") or None


def session_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that are set. Keys and addresses are never among them."""
    variables = {**environ, "ATTEST_RUN_ID": run_id_in(environ) or ""}
    return {name: variables[name] for name in SESSION_VARIABLES if variables.get(name, "").strip()}
