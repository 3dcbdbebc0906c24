"""Real pytest runs record themselves."""

import pytest

from tests.client.support import fake_engine
from tests.results.runs import query, stored_runs

SUITE = """
    def test_holds(attest): attest.evaluate(expect(said()).output_contains("refund"))
    def test_soft(attest): attest.evaluate(expect(said()).output_contains("sorry", soft=True))
    def test_breaks(attest): attest.evaluate(expect(said("no")).output_contains("refund"))
    def test_unknown(attest): attest.evaluate(expect(said()).output_contains("refund").cost_under(1))
    def test_crashes(attest): raise RuntimeError("the agent crashed")
    def test_asserts(attest):
        attest.evaluate(expect(said()).output_contains("refund"))
        assert False
    @pytest.mark.skip
    def test_skipped(attest): pass
    def test_plain(): assert False
"""
STATUSES = {
    "test_holds": "Pass",
    "test_soft": "Pass",
    "test_breaks": "Fail",
    "test_unknown": "Error",
    "test_crashes": "Error",
    "test_asserts": "Fail",
}
ONE_TEST = 'def test_passed(attest): attest.evaluate(expect(said()).output_contains("refund"))'


@pytest.mark.parametrize(("arguments", "traces"), [([], 0), (["-p", "xdist", "-n", "2"], 1)])
def test_a_run_is_one_stored_run_which_its_report_does_not_repeat(run_pytest, results, cache_dir, arguments, traces):
    run = run_pytest(SUITE, *arguments, ATTEST_REPORT_TRACES=traces)
    assert run.code == 1, run.output
    assert {result["name"]: result["status"] for result in results("list")} == STATUSES
    assert results("import", "out/report.json")["added"] == 0
    assert [run["source"] for run in results("list", "--runs")] == ["pytest"]
    assert query(cache_dir, "SELECT count(*) FROM result_traces") == [(5,)]


def test_shards_through_a_daemon_are_one_run(run_pytest, start_daemon, socket_path, cache_dir, tmp_path):
    start_daemon()
    for name in "holds", "breaks":
        run_pytest(SUITE, "-k", name, ATTEST_RUN_ID="ci-1", ATTEST_SOCKET=socket_path)
    assert stored_runs(cache_dir) == {"ci-1": 2}


def test_shards_with_one_test_id_are_kept_and_a_second_attempt_replaces_the_first(run_pytest, results):
    source = """
        import os
        from attest import AgentResult, TraceBuilder
        def test_case(attest):
            builder = TraceBuilder().set_input(question=os.environ["CASE"]).set_output(message=os.environ["SAYS"])
            attest.evaluate(expect(AgentResult(trace=builder.build())).output_contains("yes"))
    """
    for case, says in ("one", "no"), ("two", "yes"), ("one", "yes"):
        run_pytest(source, ATTEST_RUN_ID="ci-1", CASE=case, SAYS=says)
    assert [result["status"] for result in results("list")] == ["Pass", "Pass"]


def test_a_run_larger_than_a_request_line(run_pytest, cache_dir):
    source = """
        def test_passed(attest):
            for letter in "abc":
                attest.evaluate(expect(said(letter * 7_000_000)).output_contains(letter))
    """
    run_pytest(source, ATTEST_REPORT_TRACES=1).assert_outcomes_match_names()
    assert query(cache_dir, "SELECT status, (SELECT count(*) FROM result_traces) FROM results") == [("Pass", 3)]


def test_a_wait_for_a_locked_store_is_explained_and_loses_nothing(run_pytest, cache_dir):
    run_pytest(ONE_TEST)
    source = f"""
        {ONE_TEST}
        def test_last_passed():
            import sqlite3
            from attest._runner import recording
            lock, say = sqlite3.connect({str(cache_dir / "attestd.db")!r}, check_same_thread=False), recording._say
            lock.execute("BEGIN IMMEDIATE")
            recording._QUIET_S = 1
            recording._say = lambda message: (say(message), lock.close())
    """
    assert "still storing this run" in run_pytest(source).output
    assert list(stored_runs(cache_dir).values()) == [1, 1]


def test_a_run_whose_engine_died_is_still_recorded(run_pytest, cache_dir):
    source = f"""
        {ONE_TEST}
        def test_last_passed():
            import psutil
            for engine in psutil.Process().children():
                engine.kill()
                while engine.status() != psutil.STATUS_ZOMBIE: pass
    """
    run_pytest(source).assert_outcomes_match_names()
    assert list(stored_runs(cache_dir).values()) == [1]


def test_a_store_fault_changes_no_outcome(run_pytest, cache_dir):
    cache_dir.write_text("not a folder")
    run = run_pytest(ONE_TEST)
    assert (run.code, run.outcomes) == (0, {"test_passed": "passed"})
    assert run.output.count("this run was not recorded") == 1


def test_recording_can_be_turned_off(run_pytest, cache_dir):
    assert run_pytest(ONE_TEST, ATTEST_NO_RECORDING=1).code == 0
    assert stored_runs(cache_dir) == {}


def test_under_xdist_a_run_without_attest_starts_no_engine(run_pytest, tmp_path):
    engine = fake_engine(tmp_path / "engine")
    run_pytest("def test_failed(): assert False", "-p", "xdist", "-n", "1", ATTEST_ENGINE_PATH=engine)
    assert not (tmp_path / "engine.pids").exists()
