"""`attest_cases` and `attest_concurrency`, in real pytest runs."""

import pytest

from attestd.gate.policy import read_policy
from attestd.gate.report import read_reports
from attestd.gate.rules import decide
from tests.client.support import WITH_OPENAI
from tests.client.test_trials import PLUGINS
from tests.support.engine import ROOT
from tests.support.provider import ScriptedProvider
from tests.watch.agents import KEY, refund_script

RATED = """
    @pytest.mark.attest_cases("cases.csv", min_pass_rate=0.6)
    def test_says(attest, case):
        if case["reply"] == "raise": raise KeyError("boom")
        chain = expect(said(case["reply"])).output_contains("refund")
        if case["reply"] == "forget": return
        if case["reply"] == "slip": chain.output_matches_regex("(")
        attest.evaluate(chain.cost_under(1) if case["reply"] == "refund?" else chain)
"""


def violations(run):
    (policy := run.folder / "policy.yaml").write_text("layers: {0: {max_hard_fails: 0}}\ntests_failed: block")
    decision, _ = decide(read_policy(policy), read_reports([run.folder / "out/report.json"]))
    return [violation.rule for violation in decision.violations]


@pytest.fixture
def replies(tmp_path):
    def write(*cells):
        rows = "".join(f"c{number};{cell}\r\n" for number, cell in enumerate(cells, 1))
        (tmp_path / "cases.csv").write_text(f"id;reply\r\n{rows}", encoding="utf-8-sig")

    return write


@pytest.mark.parametrize("arguments", [["-x"], ["-x", "-p", "xdist.plugin", "-n2"]])
def test_failures_within_the_rate_are_shown_and_stop_nothing(run_pytest, replies, arguments):
    replies("no", "raise", "refund", "refund", "refund")
    run = run_pytest(RATED, *arguments)
    assert run.code == 0, run.output
    assert "test_it.py::test_says: 3/5 cases passed (60%), 2 failed; meets the minimum of 60%" in run.output
    assert "  failed: c2\n    KeyError: 'boom'" in run.output
    assert run.test("test_says[c1]")["outcome"] == "failed"
    assert violations(run) == []

    replies("no", "no", "no", "refund", "refund")
    run = run_pytest(None, *arguments)
    assert (run.code != 0, list(run.outcomes.values()).count("failed")) == (True, 1), run.output
    assert "below the minimum of 60%" in run.output


def test_what_no_rate_excuses(run_pytest, replies):
    replies("no", "refund?", "refund?", "refund", "refund")
    run = run_pytest(RATED)
    assert run.code == 1, run.output
    assert "2/5 cases passed (40%), 1 failed, 2 skipped or not evaluated; below" in run.output
    assert "  skipped: c2\n    not evaluated: missing_evidence" in run.output
    assert {"min_pass_rate", "tests_failed", "layer.0.max_hard_fails"} <= set(violations(run))
    assert run_pytest(None, "-k", "c1").outcomes == {"test_says[c1]": "failed"}

    replies("forget", "slip", "refund?", *["refund"] * 7)
    run = run_pytest(None, "--attest-strict")
    assert [run.outcomes[f"test_says[c{number}]"] for number in (1, 2, 3)] == ["failed"] * 3, run.output
    replies()
    run = run_pytest(None)
    assert run.code == 2
    assert "test_says: cases.csv: has no cases" in run.output


def test_cases_run_together_each_with_its_own_rows(run_pytest, replies):
    replies("refund", "no", "forget", "skip")
    source = """
        import asyncio, signal, threading
        cases = pytest.mark.attest_cases("cases.csv", concurrency=4)
        threads, tasks, ended = threading.Barrier(4, timeout=60), {}, []

        def chain(case):
            if case["reply"] == "skip": pytest.skip("mine")
            return expect(said(case["reply"])).output_contains("refund")

        async def play(attest, case, name):
            await asyncio.wait_for(tasks.setdefault(name, asyncio.Barrier(4)).wait(), 60)
            built = chain(case)
            if case["reply"] != "forget": await attest.evaluate_async(built)

        @cases
        @pytest.mark.parametrize("model", ["big", "small"])
        def test_sync(attest, case, model):
            threads.wait()
            built = chain(case)
            if case["reply"] != "forget": attest.evaluate(built)
        @cases
        @pytest.mark.asyncio
        async def test_asyncio(attest, case): await play(attest, case, "asyncio")
        @cases
        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_anyio(attest, case, anyio_backend): await play(attest, case, "anyio")
        @cases
        @pytest.mark.filterwarnings("default")
        def test_own_folder(case, tmp_path): (tmp_path / "made").mkdir()
        @cases
        def test_stuck(case):
            if case["reply"] != "no": ended.append(threading.current_thread())
            threads.wait()
            if case["reply"] != "no": return
            for thread in ended: thread.join()
            os.kill(os.getpid(), signal.SIGUSR1); threading.Event().wait()
        signal.signal(signal.SIGUSR1, lambda *_: pytest.fail("timed out"))
        @cases
        def test_stray(attest, case):
            thread = threading.Thread(target=lambda: attest.inspect(expect(said()).output_contains("x")))
            thread.start(); thread.join()
    """
    run = run_pytest(source, *PLUGINS)
    for start in ("test_sync[big-", "test_sync[small-", "test_asyncio[", "test_anyio[asyncio-"):
        names = [f"{start}c{number}]" for number in (1, 2, 3, 4)]
        assert [run.outcomes[name] for name in names] == ["passed", "failed", "failed", "skipped"], run.output
        assert [[row["status"] for row in run.rows(name)] for name in names] == [["pass"], ["hard_fail"], [], []]
        assert "never evaluated" in run.messages[names[2]]
    assert "test_it.py::test_sync[big]: 1/4 cases passed" in run.output
    assert "test_it.py::test_own_folder: 4/4 cases passed" in run.output
    assert "each needs its own `tmp_path`" in run.output
    assert "test_it.py::test_stuck: 3/4 cases passed" in run.output
    assert run.messages["test_stuck[c2]"].count("timed out")
    assert "belongs to none of the concurrent cases" in run.messages["test_stray[c3]"]


def test_concurrent_runs_have_their_own_fixtures_and_keep_to_the_budget(run_pytest, replies, tmp_path):
    replies("a", "b")
    source = """
        import asyncio, openai, threading
        from tests.watch.agents import agent
        client, pair, meeting = openai.OpenAI(), threading.Barrier(2, timeout=60), asyncio.Barrier(2)

        def watched(attest):
            with watch(replay=True) as run:
                pair.wait(); agent(client); pair.wait()
            attest.evaluate(expect(run).required_tools(["lookup"]).no_tool_loops("lookup", 1))

        @pytest.mark.attest_cases("cases.csv", concurrency=2)
        def test_cases(attest, case): watched(attest)
        @pytest.mark.attest_concurrency(2)
        def test_trials(attest): watched(attest)
        @pytest.mark.attest_concurrency(2)
        @pytest.mark.asyncio
        async def test_async(attest):
            await asyncio.wait_for(meeting.wait(), 60)
            await attest.evaluate_async(expect(said()).output_contains("refund"))
        @pytest.mark.attest_concurrency(2)
        @pytest.mark.attest_budget(max_cost_usd=1)
        def test_spent(attest): attest.evaluate(expect(said(cost_usd=1)).output_contains("refund"))
    """
    with ScriptedProvider(refund_script) as model:
        variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1", "CI": ""}
        arguments = ("--attest-trials=2", "--attest-budget=5", "-Wignore::ResourceWarning", *PLUGINS)
        run = run_pytest(source, *arguments, f"-opythonpath={ROOT}", libraries=WITH_OPENAI, **variables)
    assert set(run.outcomes.values()) == {"passed"}, run.output
    assert (len(list(tmp_path.glob("attest_fixtures/*/*"))), len(model.requests)) == (6, 12)
    for name in ("test_cases[c1]", "test_cases[c2]", "test_trials"):
        assert [row["trial"] for row in run.rows(name)] == [1, 1, 2, 2]
    assert [row["trial"] for row in run.rows("test_async")] == [1, 2]
    assert run.test("test_spent")["trials"] == 1
