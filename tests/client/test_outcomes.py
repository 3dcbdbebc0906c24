"""The outcome table and the failure's text, through real pytest runs."""

import re

import pytest

TABLE = """
    def chain(*kinds):
        chain = expect(said()).output_contains("refund")
        if "soft" in kinds: chain.output_contains("sorry", soft=True)
        if "unproven" in kinds: chain.cost_under(1).latency_under(1)
        if "hard" in kinds: chain.output_contains("voucher").passes_judge("Helpful?")
        return chain

    def test_all_pass(attest): assert attest.evaluate(chain()).passed
    def test_soft(attest): assert not attest.evaluate(chain("soft")).passed
    def test_unproven(attest): attest.evaluate(chain("soft", "unproven"))
    def test_hard(attest): attest.evaluate(chain("soft", "unproven", "hard"))
    def test_judge_only(attest): attest.evaluate(expect(said()).passes_judge("Helpful?"))
    def test_inspect(attest): assert attest.inspect(chain("hard")).outcome() == "fail"
"""


def test_each_row_of_the_outcome_table(run_pytest):
    idle = '    def test_idle(attest): attest.evaluate(chain().no_tool_loops("wipe"))\n'
    run = run_pytest(TABLE + idle, "-v", "-rs", "--attest-cost-report", "--attest-diagnostics", COLUMNS=200)
    assert list(run.outcomes.values()) == ["passed", "passed", "skipped", "failed", "skipped", *["passed"] * 2], (
        run.output
    )
    skipped = r"not evaluated: missing_evidence ×2 — .*cost_usd.* \(1 of 2 causes\)\. \w.+"
    assert re.fullmatch(skipped, run.messages["test_unproven"])
    failure = run.messages["test_hard"]
    assert failure.startswith("Attest diagnostic — 2 of 6 assertions failed, 3 not evaluated:")
    assert [failure.count(f"\n  {label} a2_") for label in ("FAIL", "SOFT", "SKIP", "PASS")] == [1, 1, 3, 0]
    for text in (
        "SKIPPED [1] test_it.py:20: not evaluated: provider_not_configured",
        "Attest soft failures",
        "Attest rules that never fired",
        'test_it.py::test_idle: loop_detection "wipe" max_repetitions=1: there was no call to wipe',
        "test_it.py::test_soft: 1 soft (passed)\ntest_it.py::test_unproven: 1 soft (skipped)\n=",
        "Attest Diagnostics",
        "Total LLM cost this session: $0.000000 USD\nSoft failures recorded: 3",
    ):
        assert text in run.output
    assert "attest usage" not in run.output
    assert "test_it.py::test_judge_only SKIPPED (not evaluated: provider_not_configured)" in run.output


@pytest.mark.parametrize(("arguments", "variables"), [(["--attest-strict"], {}), ([], {"ATTEST_STRICT": 1})])
def test_strict_fails_what_would_be_skipped(run_pytest, arguments, variables):
    run = run_pytest(TABLE, *arguments, **variables)
    assert list(run.outcomes.values()) == ["passed", "passed", "failed", "failed", "failed", "passed"]
    assert run.messages["test_judge_only"].startswith("--attest-strict: not evaluated: provider_not_configured")
    assert not re.search("Attest Diagnostics|Attest Cost Report", run.output)


def test_strict_also_decides_what_is_enforced_later(run_pytest):
    run = run_pytest(
        """
        def unproven(attest): return attest.inspect(expect(said()).cost_under(1))
        def test_inspected_passed(attest): unproven(attest)
        def test_result_failed(attest): attest.enforce(unproven(attest))
        def test_repeat_failed(attest): attest.enforce(repeat(2)(unproven)(attest))
        def test_scenario_failed(attest): attest.enforce(scenario(max_turns=3)(unproven)(attest))
        """,
        "--attest-strict",
    )
    run.assert_outcomes_match_names()
    assert run.messages["test_scenario_failed"].startswith("--attest-strict: not evaluated: missing_evidence ×3")


def test_a_failure_shows_its_line_its_values_and_the_calls_around_it(run_pytest):
    run = run_pytest(r"""
        def test_it(attest):
            builder = TraceBuilder().set_output(message="done \x1b[2J\n::error::x")
            for page in range(10):
                builder.add_llm_call("think").add_tool_call("pay", args={"cents": 900 if page == 5 else page})
            attest.evaluate(
                expect(builder.build())
                .required_tools(["pay"])
                .tool_arg_satisfies("pay", "cents", "lte", 100)
                .output_contains("receipt")
            )
    """)
    text = run.messages["test_it"]
    assert 'source:     test_it.py:16  .tool_arg_satisfies("pay", "cents", "lte", 100)' in text
    assert 'source:     test_it.py:17  .output_contains("receipt")' in text
    calls = [line.strip() for line in text.split("tool calls:")[1].splitlines()[:9]]
    assert (calls[0], calls[4], calls[8]) == ("... 2 earlier", '> [11] pay({"cents":900})', "... 1 later")
    assert "expected:   " in text
    assert "\x1b" not in run.output
    assert "\n::error" not in run.output
    assert "attest/_runner" not in run.output


def test_repeats_and_scenarios_are_enforced_as_one_verdict(run_pytest):
    run = run_pytest(
        """
        def rounds(attest, *messages, judge=False):
            left = list(messages)
            @repeat(n=len(messages))
            def trials():
                chain = expect(said(left.pop(0))).output_contains("refund").output_contains("issued", soft=True)
                return attest.inspect(chain.passes_judge("Kind?") if judge else chain)
            return trials()

        def test_soft_rounds_passed(attest):
            assert attest.enforce(rounds(attest, "refund", "refund issued")).pass_rate == 1
        def test_one_round_failed(attest): attest.enforce(rounds(attest, "refund", "no", "refund"))
        def test_simulated_skipped(attest): attest.enforce(rounds(attest, *["refund"] * 5, judge=True))
        def test_scenario_failed(attest):
            @scenario(persona=CONFUSED_USER, max_turns=2)
            def talk(persona): return attest.inspect(expect(said(persona.style)).output_contains("refund"))
            attest.enforce(talk())
        def test_run_with_no_rows_skipped(attest): attest.enforce(said())
        """,
        ATTEST_SIMULATION=1,
    )
    run.assert_outcomes_match_names()
    assert run.messages["test_one_round_failed"].startswith("Trial 2 of 3: Attest diagnostic")
    assert run.messages["test_simulated_skipped"] == "not evaluated: simulation ×5"
    assert (
        "test_soft_rounds_passed: 1 soft (passed)\ntest_it.py::test_simulated_skipped: 5 soft (skipped)" in run.output
    )
    assert len(run.test("test_simulated_skipped")["assertion_ids"]) == 15
    assert run.report["simulated"] is True


def test_async_forms_work_from_any_event_loop_and_from_threads(run_pytest):
    run_pytest("""
        import asyncio, threading, uvloop
        from concurrent.futures import ThreadPoolExecutor

        def chain(number): return expect(said(f"<{number}>")).output_contains(f"<{number}>")

        @pytest.mark.parametrize("run", [asyncio.run, asyncio.run, uvloop.run])
        def test_many_at_once_passed(attest, run):
            async def main():
                assert attest.evaluate(chain(-1)).passed
                return await asyncio.gather(*(attest.evaluate_async(chain(number)) for number in range(60)))
            assert all(result.passed for result in run(main()))

        def test_async_failed(attest): asyncio.run(attest.evaluate_async(chain(1).output_contains("no")))
        def test_async_skipped(attest): asyncio.run(attest.evaluate_async(chain(1).cost_under(1)))
        def test_inspect_passed(attest): assert not asyncio.run(attest.inspect_async(chain(1).cost_under(1))).passed

        def test_threads_passed(attest):
            with ThreadPoolExecutor(8) as pool:
                results = list(pool.map(lambda _: attest.inspect(chain(7)), range(40)))
            assert len({result.assertion_results[0].assertion_id for result in results}) == 40

        def test_no_thread_hop_passed(attest, monkeypatch):
            transport, threads = attest.client._engine._link.transport, []
            reader = transport.reader
            class Spy:
                def readline(self):
                    threads.append(threading.current_thread())
                    return reader.readline()
            monkeypatch.setattr(transport, "reader", Spy())
            attest.evaluate(chain(1))
            assert threads == [threading.main_thread()]
    """).assert_outcomes_match_names()


def test_mistakes_name_their_cause(run_pytest):
    run = run_pytest("""
        def test_odd_value_failed(attest):
            trace = TraceBuilder().add_tool_call("open", result={"files": [object()]}).set_output(message="x").build()
            attest.evaluate(expect(trace).output_contains("x"))
        def test_bad_trace_failed(attest): attest.evaluate(expect(Trace("t", {})).output_contains("x"))
        def test_nan_threshold_failed(attest): attest.evaluate(expect(said()).passes_judge("x", threshold=float("nan")))
        def test_not_a_chain_failed(attest): attest.evaluate(said())
        def test_nan_budget_failed(attest): attest.evaluate(expect(said()).output_contains("r"), budget=float("nan"))
        def test_no_builder_failed(): agent("a")(lambda question: "hi")("?")
        def test_no_argument_failed(): agent("a")(lambda builder, question: "hi")()
        def test_lone_string_failed(): expect(said()).required_tools("pay")
        def test_compiled_regex_failed(): expect(said()).output_matches_regex(__import__("re").compile("x"))
        def test_model_class_failed(): expect(said()).output_matches_schema(__import__("pydantic").BaseModel)
        def test_step_as_a_dict_failed(): TraceBuilder().add_step({"type": "tool_call", "name": "pay"})
        def test_function_as_a_plugin_failed(attest): attest.plugin_registry.register("p", lambda trace, spec: None)
        @pytest.mark.parametrize("decorator", [agent, tier, scenario, fault_inject, mock_tool])
        def test_no_parentheses_passed(decorator):
            with pytest.raises(TypeError, match=f"as in @{decorator.__name__}"): decorator(lambda: None)
        def test_engine_serves_on_passed(attest): attest.evaluate(expect(said()).output_contains("refund"))
    """)
    run.assert_outcomes_match_names()
    assert "trace.steps[0].result.files[0] is of type object" in run.messages["test_odd_value_failed"]
    assert "non-empty JSON object" in run.messages["test_bad_trace_failed"]
    assert "AssertionIdError" in run.messages["test_nan_threshold_failed"]
    assert "take an expect() chain, not AgentResult" in run.messages["test_not_a_chain_failed"]
    for name, cause in {
        "no_builder": "agent 'a' needs a parameter called builder",
        "no_argument": "agent 'a': missing a required argument: 'question'",
        "compiled_regex": "give its text",
        "model_class": "give BaseModel.model_json_schema()",
        "step_as_a_dict": "Step.from_dict()",
        "function_as_a_plugin": "an object with name, plugin_type and execute",
    }.items():
        assert cause in run.messages[f"test_{name}_failed"]
    assert not re.findall(r"attest/\S+\.py:\d+", run.output)


def test_plugins_run_in_the_client_and_their_verdicts_are_rows(run_pytest, tmp_path):
    info = tmp_path / "wordy-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: wordy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[attest.plugins]\nshort = test_it:SHORT\nbroken = nowhere:X\n")
    run = run_pytest("""
        from attest.plugins import PluginResult

        class Short:
            name, plugin_type = "short", "assertion"
            def execute(self, trace, spec):
                fits = len(trace.output["message"]) <= spec["config"]["most"]
                return PluginResult("pass" if fits else "hard_fail", float(fits), "counted")
        SHORT = Short()

        def test_installed_passed(attest): attest.evaluate(expect(said()).plugin("short", {"most": 99}))
        def test_registered_failed(attest):
            attest.plugin_registry.register("brief", Short())
            attest.evaluate(expect(said()).plugin("brief", {"most": 2}))
        def test_unknown_skipped(attest): attest.evaluate(expect(said()).plugin("broken"))
        def test_unknown_status_failed(attest, monkeypatch):
            monkeypatch.setattr(Short, "execute", lambda *_: PluginResult("fail", 0, ""))
            attest.evaluate(expect(said()).plugin("short"))
        def test_crash_failed(attest): attest.evaluate(expect(said()).plugin("short"))
    """)
    run.assert_outcomes_match_names()
    assert "counted" in run.messages["test_registered_failed"]
    assert "'fail', not pass, soft_fail or hard_fail" in run.messages["test_unknown_status_failed"]
    assert run.messages["test_crash_failed"] == "KeyError: 'config'"


def test_tiers_and_markers(run_pytest):
    run = run_pytest(
        """
        @tier(TIER_1)
        def test_low_passed(): pass
        @tier(TIER_3)
        def test_high(): pass
        @pytest.mark.attest_tier(level=3)
        class TestMarked:
            def test_inherits(self): pass
            @pytest.mark.attest_tier(2)
            def test_own_passed(self): pass
        @pytest.mark.attest
        @pytest.mark.integration
        def test_untagged_passed(): pass

        mark = pytest.mark
        @pytest.mark.parametrize("_", [pytest.param(0, marks=bad) for bad in [
            mark.attest_tier("high"), mark.attest_budget(3), mark.attest_budget(calls=1),
            mark.attest_budget(max_judge_calls=-1), mark.attest_budget(max_cost_usd=float("nan")),
            mark.attest_min_pass_rate(2), mark.attest_min_pass_rate(rate=0.5), mark.attest_min_pass_rate(True),
        ]])
        def test_bad_marker_failed(_): pass
        """,
        "--attest-tier=2",
    )
    run.assert_outcomes_match_names()
    assert "2 deselected" in run.output
    assert run.report["tests_collected"] == 11


@pytest.mark.parametrize(
    "option", ["--attest-trials=0", "--attest-min-pass-rate=1.5", "--attest-budget=nan", "--attest-report=."]
)
def test_a_bad_option_is_a_usage_error(run_pytest, option):
    run = run_pytest("def test_it(): pass", option)
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert option.split("=")[0] in run.output


def test_fixtures_may_be_imported_into_a_conftest(run_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text("from attest.plugin import AttestEngineFixture, attest, attest_engine\n")
    run_pytest("""
        from attest.expect import expect as from_module
        from attest.config import config as config_from_module
        import attest as package

        def test_it_passed(attest, attest_engine):
            assert attest is attest_engine
            assert (package.expect, package.config) == (from_module, config_from_module)
            assert package.__version__ == package.ENGINE_VERSION == "1.1.0"
            attest.evaluate(expect(said()).output_contains("refund"))
    """).assert_outcomes_match_names()
