import sqlite3
from decimal import Decimal

import pytest

from attestd.providers.calls import Tokens
from attestd.providers.endpoint import judge_endpoint
from attestd.providers.prices import price
from attestd.settings import Settings
from tests.models.specs import judge, similar
from tests.support.engine import batch_params, outcome, request_line
from tests.support.provider import Fail, Verbatim, hang, scores
from tests.support.traces import run

# A call then reserves $0.256, for its 256 output tokens, and costs $0.01.
OUTPUT_ONLY = {"ATTEST_JUDGE_PRICE_IN": 0, "ATTEST_JUDGE_PRICE_OUT": 1000, "ATTEST_EVAL_CONCURRENCY": 1}


def passes(engine, number, **more):
    outcomes = engine.outcomes(run(), *(judge() for _ in range(number)), **more)
    assert set(outcomes) <= {"pass", "budget_exhausted"}
    return outcomes.count("pass")


def test_a_dollar_cap_is_exact(start):
    engine = start(**OUTPUT_ONLY)
    assert passes(engine, 9, budget={"max_cost_usd": 0.286}) == 4
    assert passes(engine, 9, budget={"max_cost_usd": 0.285999}) == 3
    assert passes(engine, 1, budget={"max_cost_usd": 0}) == 0


def test_the_reservation_covers_every_byte_sent_at_the_list_price(warm):
    engine, requests = warm()
    engine.rows(run("é" * 500), judge(criteria="Size A?"))
    sent = len((requests[0].system + requests[0].prompt).encode()) + 2 * 8
    worst = (sent * 2 + 256 * 8) / Decimal(10**6)
    for cap, expected in [(worst - Decimal("1e-9"), "budget_exhausted"), (worst, "pass")]:
        budget = {"max_cost_usd": float(cap)}
        assert engine.outcomes(run("é" * 500), judge(criteria="Size B?"), budget=budget) == [expected]


def test_a_call_must_fit_its_batch_and_its_session(start, provider):
    engine = start(ATTEST_MAX_JUDGE_CALLS=5)
    assert passes(engine, 4, budget={"max_judge_calls": 2}) == 2
    result = engine.result("evaluate_batch", batch_params(run(), *(judge() for _ in range(4))))
    assert (result["usage"]["judge_calls"], result["usage"]["budget_refused"], len(provider.requests)) == (3, 1, 5)
    [refused] = [row for row in result["results"] if outcome(row) != "pass"]
    assert "5 of its 5 judge calls; raise ATTEST_MAX_JUDGE_CALLS" in refused["explanation"]
    assert engine.outcomes(run(), similar("Your parcel left Lyon")) == ["pass"]


@pytest.mark.parametrize("first", [Fail(400), Verbatim({"choices": [{"message": {"content": '{"score": 1}'}}]})])
def test_a_call_of_unknown_cost_keeps_its_whole_reservation(start, provider, first):
    provider.play(first, scores(1))
    engine = start(**OUTPUT_ONLY, ATTEST_BUDGET_USD=0.5)
    assert engine.rows(run(), judge())[0]["cost"] == 0
    assert passes(engine, 1) == 0


def test_an_unpriced_model_runs_only_without_a_dollar_cap(warm):
    engine, _ = warm()
    check = judge(model="basement-7b")
    [row] = engine.rows(run(), check, budget={"max_cost_usd": 100})
    assert outcome(row) == "budget_exhausted"
    assert "ATTEST_JUDGE_PRICE_IN" in row["explanation"]
    usage = engine.result("evaluate_batch", batch_params(run(), check))["usage"]
    assert (usage["unpriced_calls"], usage["cost_usd"]) == (1, 0)


def test_a_run_is_one_budget_and_a_dead_engine_keeps_its_share(start, provider):
    caps = {**OUTPUT_ONLY, "ATTEST_BUDGET_USD": 0.532}
    provider.play(hang(), scores(1))
    doomed = start(**caps, ATTEST_RUN_ID="nightly")
    doomed.send(request_line("evaluate_batch", batch_params(run(), judge())))
    provider.wait_for_requests(1)
    doomed.kill()
    assert passes(start(**caps, PYTEST_XDIST_TESTRUNUID="nightly"), 9) == 3
    assert passes(start(**caps, ATTEST_RUN_ID="another"), 9) == 9


def test_a_day_is_one_budget_across_runs(start, cache_dir):
    caps = {**OUTPUT_ONLY, "ATTEST_DAILY_BUDGET_USD": 0.296}
    assert passes(start(**caps, ATTEST_RUN_ID="first"), 3) == 3
    engine = start(**caps, ATTEST_RUN_ID="second")
    assert passes(engine, 3) == 2
    assert "ATTEST_DAILY_BUDGET_USD" in engine.rows(run(), judge())[0]["explanation"]
    with sqlite3.connect(cache_dir / "attestd.db") as db:
        db.execute("UPDATE ledger SET account = 'day 2001-01-01'")
    assert passes(engine, 9) == 5


def test_a_cap_that_cannot_be_recorded_refuses_the_call(start, provider, cache_dir):
    cache_dir.write_text("not a folder")
    [row] = start(ATTEST_RUN_ID="r", ATTEST_MAX_JUDGE_CALLS=9).rows(run(), judge())
    assert (outcome(row), provider.requests) == ("budget_exhausted", [])
    assert "cannot be used" in row["explanation"]
    assert passes(start(ATTEST_RUN_ID="r"), 1) == 1


def test_a_locked_store_does_not_hold_a_batch_past_its_deadline(start, provider, cache_dir):
    engine = start(ATTEST_RUN_ID="r", ATTEST_MAX_JUDGE_CALLS=9, ATTEST_JUDGE_TIMEOUT_S=1)
    engine.result("query_drift", {"assertion_id": "creates the store"})
    with sqlite3.connect(cache_dir / "attestd.db") as db:
        db.execute("BEGIN IMMEDIATE")
        [row] = engine.rows(run(), judge())
    assert (outcome(row), provider.requests) == ("provider_unavailable", [])
    assert "ATTEST_JUDGE_TIMEOUT_S" in row["explanation"]


@pytest.mark.parametrize(
    ("base_url", "model", "listed"),
    [("https://api.cerebras.ai/v1", "qwen-3-coder-480b", None), (None, "tts-1", None), (None, "gpt-4.1", 10)],
)
def test_a_listed_model_without_a_price_is_unpriced_and_not_free(base_url, model, listed):
    settings = Settings(judge_base_url=base_url, judge_api_key="unused")
    assert price(judge_endpoint(settings), model, Tokens(10**6, 10**6)) == listed


@pytest.mark.parametrize("cap", ["ATTEST_BUDGET_USD", "ATTEST_DAILY_BUDGET_USD"])
def test_a_dollar_cap_on_an_unpriced_default_judge_is_a_start_error(attestd, start, provider, tmp_path, cap):
    variables = provider.environment() | {"ATTEST_JUDGE_MODEL": "basement-7b", cap: 1}
    for arguments in ([], ["serve", "--socket", str(tmp_path / "d.sock")]):
        result = attestd(*arguments, **variables)
        assert (result.returncode, cap in result.stderr, "ATTEST_JUDGE_PRICE_IN" in result.stderr) == (1, True, True)
    assert start(**variables, ATTEST_JUDGE_PRICE_IN=0, ATTEST_JUDGE_PRICE_OUT=0).outcomes(run(), judge()) == ["pass"]
    assert start(**variables, ATTEST_SIMULATION=1).outcomes(run(), judge()) == ["simulation"]
    assert start("anthropic", **{cap: 1}).outcomes(run(), judge()) == ["pass"]


def test_a_start_needs_no_price_list_for_the_default_judge_or_own_prices(attestd, provider):
    variables = provider.environment() | {"ATTEST_BUDGET_USD": 1, "PYTHONPROFILEIMPORTTIME": 1}
    cases = [{"ATTEST_JUDGE_MODEL": ""}, {"ATTEST_JUDGE_PRICE_IN": 1, "ATTEST_JUDGE_PRICE_OUT": 1}, {}]
    assert ["genai_prices" in attestd(**variables | case).stderr for case in cases] == [False, False, True]
