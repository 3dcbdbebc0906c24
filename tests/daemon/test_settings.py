"""What a session may set for itself, and what it may not."""

import pytest

from tests.models.specs import judge, similar
from tests.support.engine import batch_params
from tests.support.traces import run, says


@pytest.mark.parametrize(
    ("name", "tight", "loose", "reason"),
    [
        ("ATTEST_SIMULATION", 1, 0, "simulation"),
        ("ATTEST_MAX_JUDGE_CALLS", 0, 99, "budget_exhausted"),
        ("ATTEST_BUDGET_USD", 0, 99, "budget_exhausted"),
    ],
)
def test_a_session_cannot_loosen_the_daemons_limit(start_daemon, provider, name, tight, loose, reason):
    daemon = start_daemon(**provider.environment(), ATTEST_MAX_SOFT_FAILURES=0, **{name: tight})
    client = daemon.client(ATTEST_MAX_SOFT_FAILURES=99, **{name: loose})
    assert (client.outcomes(run(), judge()), provider.requests) == ([reason], [])
    assert client.result("evaluate_batch", batch_params(run(), says("paris", soft=True)))["budget_exceeded"]


def test_a_session_chooses_its_models_and_nothing_that_is_the_daemons(start_daemon, provider):
    daemon = start_daemon(**provider.environment())
    client = daemon.client(
        ATTEST_JUDGE_MODEL="gpt-4o", ATTEST_JUDGE_META_EVAL=1, ATTEST_EMBEDDING_MODEL="tiny", ATTEST_JUDGE_TIMEOUT_S=20
    )
    assert client.outcomes(run("Lyon"), judge(), similar("Lyon")) == ["pass", "pass"]
    assert sorted(request.body["model"] for request in provider.requests) == ["gpt-4o"] * 3 + ["tiny"]

    newcomer = daemon.client(False)
    for name in ("JUDGE_API_KEY", "EMBEDDING_BASE_URL", "JUDGE_PRICE_IN", "CACHE_DIR", "STORE_URL", "DAILY_BUDGET_USD"):
        refusal = newcomer.error("initialize", {"protocol_version": 1, "settings": {f"ATTEST_{name}": "1"}})
        assert (refusal["code"], name in refusal["message"]) == (3003, True)
