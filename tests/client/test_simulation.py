"""The simulation helpers."""

import asyncio
import random

import pytest

from attest import AgentResult, AssertionResult, TraceBuilder, config
from attest.simulation import FRIENDLY_USER, MockToolRegistry, fault_inject, mock_tool, repeat, scenario
from tests.client.support import said


def verdict(status):
    reason = "simulation" if status == "not_evaluated" else None
    return AgentResult(said(), [AssertionResult("a", status, 0.0, "", reason=reason)])


def result_of(tool="find"):
    return TraceBuilder().add_tool_call(tool, {"code": 7}, {"real": True}).set_output(a=1).build().steps[0].result


def test_repeat_rates_only_the_evaluated_rounds():
    statuses = iter(["pass", "soft_fail", "not_evaluated", "hard_fail"])
    run = repeat(4)(lambda: verdict(next(statuses)))()
    assert (run.count, run.not_evaluated, run.pass_rate, run.all_passed, run.outcome()) == (4, 1, 2 / 3, False, "fail")
    unproven = repeat(2)(scenario(max_turns=2)(lambda: verdict("not_evaluated")))()
    assert (unproven.pass_rate, unproven.outcome(), unproven.outcome(strict=True)) == (None, "skip", "fail")
    assert unproven.skip_reason() == "not evaluated: simulation ×4"
    with pytest.raises(ValueError, match="at least 1"):
        repeat(0)
    with pytest.raises(TypeError, match="must return"):
        repeat(1)(lambda: None)().outcome()


def test_async_functions_stay_async():
    @repeat(2)
    @scenario(persona=FRIENDLY_USER, mock_tools={"find": lambda code: {"mock": code}})
    @fault_inject(latency_jitter_ms=1)
    async def talk(persona):
        assert (persona.name, result_of()) == ("friendly_user", {"mock": 7})
        return verdict("pass")

    assert asyncio.run(talk()).all_passed


def test_seeded_faults_follow_pythons_generator():
    def attempt(function):
        try:
            return function()
        except RuntimeError as error:
            return str(error)

    def fetch():
        return "ok"

    flaky, draws = fault_inject(error_rate=0.5, seed=3)(fetch), random.Random(3)
    assert [attempt(flaky) for _ in range(20)] == [
        "Injected fault in fetch" if draws.random() < 0.5 else "ok" for _ in range(20)
    ]
    draws = random.Random(0)
    turn = next(turn for turn in range(20) if draws.random() < 0.3)
    turns = scenario(fault_error_rate=0.3, max_turns=20, seed=0)(fetch)
    assert attempt(turns) == attempt(turns) == f"Injected fault at turn {turn}"


def test_mocks_are_active_only_inside_their_block():
    registry = MockToolRegistry()
    registry.register("find", find := mock_tool("find")(lambda code: {"mock": code}))
    registry.register("log", lambda code: "not a dict")
    with registry:
        registry.register("late", find)
        assert [result_of(tool) for tool in ("find", "log", "late")] == [{"mock": 7}, {"real": True}, {"real": True}]
    assert (result_of(), find._mock_tool_name) == ({"real": True}, "find")


def test_config_beats_the_environment(monkeypatch):
    monkeypatch.setenv("ATTEST_SIMULATION", " Yes ")
    monkeypatch.setenv("ATTEST_SAMPLE_RATE", "0.5")
    assert config() == {"simulation": True, "sample_rate": 0.5, "alert_webhook": None, "alert_slack_url": None}
    assert (config(simulation=False)["simulation"], config(sample_rate=0)["sample_rate"]) == (False, 0)
