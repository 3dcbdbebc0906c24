"""--attest-report."""

import json
import re

import pytest

XDIST = ("-p", "xdist", "-n", "2")
SUITE = """
    @pytest.fixture
    def broken(): raise KeyError
    @pytest.fixture
    def breaks_later():
        yield
        raise KeyError

    class TestDesk:
        @pytest.mark.parametrize("word", ["refund", "a::b[ü]"])
        def test_says(self, attest, word): attest.evaluate(expect(said()).output_contains(word).cost_under(1))
    def test_plain(): pass
    def test_setup(broken): pass
    def test_teardown(breaks_later): pass
    @pytest.mark.skip
    def test_skip(): pass
    @pytest.mark.xfail
    def test_xfail(attest): attest.evaluate(expect(said()).output_contains("no"))
    @pytest.mark.xfail(strict=True)
    def test_xpass(): pass
    def test_subtests(subtests):
        with subtests.test(): assert False
    def test_soft(attest): attest.evaluate(expect(said()).output_contains("no", soft=True))
"""


@pytest.mark.parametrize("arguments", [(), XDIST])
def test_every_test_is_reported_with_the_runners_outcome(run_pytest, attestd, tmp_path, arguments):
    run = run_pytest(SUITE, *arguments, ATTEST_MAX_SOFT_FAILURES=0)
    report = run.report
    assert {test["name"]: test["outcome"] for test in report["tests"]} == {
        "test_says[refund]": "skipped",
        r"test_says[a::b[\xfc]]": "failed",
        "test_plain": "passed",
        "test_setup": "failed",
        "test_teardown": "failed",
        "test_skip": "skipped",
        "test_xfail": "skipped",
        "test_xpass": "failed",
        "test_subtests": "failed",
        "test_soft": "passed",
    }
    assert report["tests_collected"] == len(report["tests"]) == 10
    assert [report["summary"][key] for key in ("total", "passed", "soft_fail", "hard_fail", "not_evaluated")] == [
        6,
        1,
        1,
        2,
        2,
    ]
    assert report["budget_exceeded"] is True
    assert "traces" not in report
    assert (run.test("test_soft")["file"], run.test("test_soft")["line"]) == ("test_it.py", 30)
    assert run.test("test_says[refund]")["not_evaluated_reasons"] == ["missing_evidence"]
    assert "test_it.py::test_soft: 1 soft (passed)" in run.output
    (tmp_path / "policy.yaml").write_text("")
    decision = attestd("policy", "evaluate", "--policy", "policy.yaml", "--report", "out/report.json")
    assert "5 tests failed" in decision.stdout


def test_traces_are_embedded_as_they_were_evaluated(run_pytest):
    run = run_pytest(
        """
        def test_it(attest):
            trace = Trace("run", {"message": "one"})
            for message in ("one", "one", "two"):
                trace.output["message"] = message
                attest.evaluate(expect(trace).output_contains(message))
        """,
        ATTEST_REPORT_TRACES=1,
    )
    assert [row["trace_id"] for row in run.rows("test_it")] == ["run", "run", "run#2"]
    assert [trace["output"]["message"] for trace in run.report["traces"].values()] == ["one", "two"]


def test_only_the_last_attempt_is_reported_but_every_call_is_counted(run_pytest, provider):
    run = run_pytest(
        """
        ATTEMPTS = []
        def test_it(attest):
            ATTEMPTS.append(1)
            attest.evaluate(chain := expect(said(str(ATTEMPTS))).passes_judge("Kind?"))
            print("id", chain.assertions[0].assertion_id)
            assert len(ATTEMPTS) == 3
        """,
        *("-p", "rerunfailures", "--reruns=2", "-s"),
        **provider.environment(),
    )
    [row] = run.rows("test_it")
    assert run.test("test_it")["outcome"] == "passed"
    assert run.output.count(f"id {row['assertion_id']}") == 3
    assert run.report["summary"]["usage"]["judge_calls"] == 3


def test_an_attempt_whose_failure_a_plugin_withheld_is_replaced_by_the_next(run_pytest, tmp_path):
    (tmp_path / "rerunner.py").write_text(
        "from _pytest.runner import runtestprotocol\n"
        "def pytest_runtest_protocol(item, nextitem):\n"
        "    for _ in range(2):\n"
        "        for report in runtestprotocol(item, log=False, nextitem=nextitem):\n"
        "            if report.passed: item.ihook.pytest_runtest_logreport(report=report)\n"
        "    return True\n"
    )
    source = """
        WORDS = ["refund", "no"]
        def test_it(attest): attest.evaluate(expect(said(WORDS.pop())).output_contains("refund"))
    """
    report = run_pytest(source, "-o", "pythonpath=.", "-p", "rerunner").report
    assert ([row["status"] for row in report["results"]], len(report["tests"])) == (["pass"], 1)


def test_a_failure_that_pytest_counted_outlives_a_later_pass(run_pytest):
    source = "RUNS = []\ndef test_it(): RUNS.append(1); assert len(RUNS) == 2"
    report = run_pytest(source, "--keep-duplicates", "test_it.py", "test_it.py").report
    assert [test["outcome"] for test in report["tests"]] == ["failed", "passed"]


def test_a_file_that_fails_to_load_is_a_failed_test(run_pytest):
    [test] = run_pytest("import nowhere").report["tests"]
    assert (test["test_id"], test["file"], test["outcome"]) == ("test_it.py", "test_it.py", "failed")


def test_an_interrupted_test_did_not_pass(run_pytest):
    run = run_pytest("def test_one(): pass\ndef test_two(): raise KeyboardInterrupt")
    assert [test["outcome"] for test in run.report["tests"]] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("source", "arguments", "code"),
    [
        ("def test_one(): pass\ndef test_two(): os._exit(1)", XDIST, 3),
        ("raise KeyboardInterrupt", (), 2),
        ("", ("missing.py",), 4),
    ],
)
def test_a_run_that_lost_results_leaves_no_report(run_pytest, tmp_path, source, arguments, code):
    stale = tmp_path / "out/report.json"
    stale.parent.mkdir()
    stale.write_text(json.dumps({"report_version": 2, "results": [], "tests": []}))
    run = run_pytest(source, *arguments)
    assert run.code == code, run.output
    assert not stale.exists()


def test_a_report_that_cannot_be_written_fails_the_run(run_pytest, tmp_path):
    (tmp_path / "out").write_text("a file")
    run = run_pytest("def test_it(): pass")
    assert run.code == 3
    assert "no report was written" in run.output


def test_the_summary_says_why_evidence_is_missing(run_pytest):
    source = """
        @pytest.mark.parametrize("number", range(3))
        def test_it(attest, number): attest.evaluate(expect(said()).cost_under(1))
    """
    run = run_pytest(source)
    [row] = run.rows("test_it[0]")
    assert f"test_it.py::test_it[0] and 2 more: {row['explanation']}\n  hint: {row['suggested_action']}" in run.output


@pytest.mark.parametrize("trials", [1, 2])
def test_an_agents_words_are_no_command_in_a_ci_log(run_pytest, trials):
    source = """
        WORDS = "#" "#[error]x\\n:" ":error::y"
        def test_says(attest):
            trace = TraceBuilder().add_tool_call(WORDS, args={"a": WORDS}).set_output(message=WORDS).build()
            attest.evaluate(expect(trace).output_contains("refund").required_tools(["pay"]))
        def test_raises(attest, calls=[]):
            calls.append(attest.evaluate(expect(said()).output_contains("refund")))
            if len(calls) == 2: raise ValueError(WORDS)
    """
    output = run_pytest(source, "--attest-diagnostics", f"--attest-trials={trials}", "-rA").output
    assert "[error]x" in output
    assert not re.search(r"##\[|^\s*::", output, re.MULTILINE)
