"""Money, through real pytest runs and a scripted provider."""

import os
import signal

import pytest

from attest import expect
from attest.exceptions import EngineTimeoutError
from tests.client.support import said
from tests.support.provider import scores

JUDGED = """
    @pytest.mark.parametrize("number", range(12))
    def test_judged(attest, number):
        attest.evaluate(expect(said(f"refund {number}")).passes_judge("Kind?"))
"""
PRICES = {"ATTEST_JUDGE_PRICE_IN": 0, "ATTEST_JUDGE_PRICE_OUT": 1}


@pytest.mark.parametrize("arguments", [(), ("-p", "xdist", "-n", "3")])
def test_all_workers_share_one_budget(run_pytest, provider, arguments):
    def full_length(request):
        return scores(0.9, output_tokens=request.body.get("max_tokens") or request.body["max_completion_tokens"])

    provider.play(full_length)
    each = run_pytest(JUDGED, "-k", "test_judged[0]", **provider.environment(), **PRICES).report["total_cost"]
    provider.requests.clear()
    source = JUDGED.replace("refund", "credit")
    run = run_pytest(source, f"--attest-budget={each * 4.5}", *arguments, **provider.environment(), **PRICES)
    assert len(provider.requests) == list(run.outcomes.values()).count("passed") == 4
    assert set(run.messages.values()) == {"", "not evaluated: budget_exhausted"}
    assert run.report["total_cost"] == pytest.approx(each * 4)
    assert "attest usage: 4 model calls" in run.output
    assert "8 calls refused by budget" in run.output


def test_the_option_cannot_raise_the_variables_cap(run_pytest, provider):
    run = run_pytest(JUDGED, "--attest-budget=5", ATTEST_BUDGET_USD=0, **provider.environment())
    assert (set(run.outcomes.values()), provider.requests) == ({"skipped"}, [])


def test_a_tests_own_budget_and_simulation(run_pytest, provider):
    run = run_pytest(
        """
        import asyncio, uuid
        def judged(**metadata): return expect(said(str(uuid.uuid4()), **metadata)).passes_judge("Kind?")

        @pytest.mark.attest_budget(max_judge_calls=2)
        def test_calls_passed(attest):
            async def main(): return await asyncio.gather(*(attest.inspect_async(judged()) for _ in range(5)))
            assert sum(result.passed for result in asyncio.run(main())) == 2

        @pytest.mark.attest_budget(max_cost_usd=1)
        def test_agent_cost_counts_once_for_each_trace_passed(attest):
            chain = judged(cost_usd=0.6)
            assert attest.inspect(chain).passed and attest.inspect(chain).passed
            assert attest.inspect(judged(cost_usd=0.6)).not_evaluated_reasons == {"budget_exhausted": 1}

        def test_simulation_turned_on_late_skipped(attest, monkeypatch):
            monkeypatch.setenv("ATTEST_SIMULATION", "1")
            attest.evaluate(judged())
        def test_session_total_failed(attest): attest.evaluate(judged(), budget=0.000001)
        """,
        **provider.environment(),
    )
    run.assert_outcomes_match_names()
    assert len(provider.requests) == 4
    assert run.messages["test_session_total_failed"] == "Attest budget exceeded: cost $0.001120 > budget $0.000001"


def judge(client, message, **options):
    assertions = expect(said(message)).passes_judge("Kind?").assertions
    return client.evaluate_batch_sync(said(message), assertions, **options)


@pytest.mark.usefixtures("unguarded")
@pytest.mark.parametrize(
    ("run_id", "lost_a_judge", "caps"),
    [("", False, ("1", "0.99972")), ("", True, ("0", "0")), ("run-7", False, ("2", "1"))],
)
def test_a_restart_brings_no_fresh_budget(connect, provider, monkeypatch, run_id, lost_a_judge, caps):
    limits = {"ATTEST_MAX_JUDGE_CALLS": 2, "ATTEST_BUDGET_USD": 1, "ATTEST_RUN_ID": run_id}
    manager, client = connect(**provider.environment(), **limits)
    assert judge(client, "first").results[0].status == "pass"
    os.kill(manager._link.transport.process.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(EngineTimeoutError):  # noqa: PT012
        patch.setenv("ATTEST_ENGINE_TIMEOUT", "0.2")
        judge(client, "lost") if lost_a_judge else client.send_request_sync("query_drift", {"assertion_id": "a"})
    assert (manager.spawn_env["ATTEST_MAX_JUDGE_CALLS"], manager.spawn_env["ATTEST_BUDGET_USD"]) == caps
    reasons = [judge(client, message).results[0].reason for message in ("second", "third")]
    assert reasons == ["budget_exhausted" if lost_a_judge else None, "budget_exhausted"]


def test_a_test_keeps_its_budget_when_its_engine_is_lost(run_pytest, provider):
    run = run_pytest(
        """
        import signal, uuid
        from attest.exceptions import EngineTimeoutError
        def judged(): return expect(said(str(uuid.uuid4()))).passes_judge("Kind?")

        @pytest.mark.attest_budget(max_judge_calls=1)
        def test_between_batches_skipped(attest):
            assert attest.inspect(judged()).passed
            attest._manager.restart_sync()
            attest.evaluate(judged())

        @pytest.mark.attest_budget(max_judge_calls=5)
        def test_during_a_batch_skipped(attest, monkeypatch):
            os.kill(attest._manager._link.transport.process.pid, signal.SIGSTOP)
            with monkeypatch.context() as patch, pytest.raises(EngineTimeoutError):
                patch.setenv("ATTEST_ENGINE_TIMEOUT", "0.2")
                attest.inspect(judged())
            attest.evaluate(judged())
        """,
        **provider.environment(),
    )
    assert list(run.messages.values()) == ["not evaluated: budget_exhausted"] * 2, run.output
    assert len(provider.requests) == 1
