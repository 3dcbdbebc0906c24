"""Fixtures, judges' answers and budgets, in real pytest runs."""

import json
import textwrap

import pytest

from tests.client.support import WITH_OPENAI
from tests.daemon.conftest import socket_path, start_daemon  # noqa: F401
from tests.support.agent_model import Reply
from tests.support.engine import ROOT
from tests.support.provider import ScriptedProvider, scores
from tests.watch.agents import KEY

AGENT = """\
import openai
from tests.watch.agents import agent, ask

client = openai.OpenAI(base_url=os.environ["MODEL_URL"])

def swallowing(function, *arguments):
    try:
        function(*arguments)
    except Exception:
        pass

"""


@pytest.fixture
def run(run_pytest, model, tmp_path):
    """The agent's client is built at import, and has a key unless `key` is false."""

    def start(source, *arguments, key=True, libraries=WITH_OPENAI, **variables):
        variables |= {"MODEL_URL": f"{model.url}/v1"}
        keys = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"} if key else {}
        source = source and AGENT + textwrap.dedent(source)
        arguments = "-Wignore::ResourceWarning", f"-opythonpath={ROOT}", *arguments
        return run_pytest(source, *arguments, libraries=libraries, **{"CI": ""} | keys | variables)

    return start


def stored(folder):
    return {path.name.removesuffix(".attest.json"): path.read_bytes() for path in folder.glob("attest_fixtures/*/*")}


JUDGED = """
def test_judged(attest):
    with watch(replay=True) as run:
        agent(client)
    attest.evaluate(expect(run).required_tools(["lookup"]).cost_under(0.01).passes_judge("It refunds."))
    attest.evaluate(expect(run).output_similar_to("Refunded A-17."))
"""


def test_a_recorded_run_replays_with_its_judges_and_no_key(run, model, tmp_path):
    with ScriptedProvider(scores(0.9, f"it quotes {KEY}")) as judge:
        first = run(JUDGED, **judge.environment())
        recorded = stored(tmp_path)
        assert (first.outcomes, list(recorded)) == ({"test_judged": "passed"}, ["test_judged"]), first.output
        assert "attest replay: 0 replayed · 2 live model calls" in first.output
        # This run is a new interpreter, with another hash seed.
        run(None, "--attest-record=all", libraries=(), **judge.environment())
        assert stored(tmp_path) == recorded
    assert KEY.encode() not in recorded["test_judged"]
    replayed = run(None, key=False, CI="true", ATTEST_CACHE_DIR=tmp_path / "another")
    assert (replayed.outcomes, len(model.requests)) == ({"test_judged": "passed"}, 4), replayed.output
    assert "attest replay: 2 replayed · 0 live model calls · $0.00" in replayed.output
    assert replayed.test("test_judged")["replay"] == {"fixtures": ["test_judged"], "mode": "strict", "replayed": 2}
    assert (replayed.report["summary"]["replay"]["replayed"], replayed.report["total_cost"]) == (2, 0)

    stricter = run(JUDGED.replace('refunds."', 'refunds.", threshold=0.95'), key=False, CI="1")
    assert [row["status"] for row in stricter.rows("test_judged") if row["type"] == "llm_judge"] == ["hard_fail"]
    other = run(JUDGED.replace("It refunds.", "It is polite."), key=False, CI="1")
    assert "holds no answer for 1 judge" in other.messages["test_judged"]
    assert (other.outcomes, stored(tmp_path)) == ({"test_judged": "failed"}, recorded)
    with ScriptedProvider() as judge:
        assert run(None, **judge.environment()).outcomes == {"test_judged": "passed"}
        assert (len(judge.requests), len(model.requests)) == (1, 4)
    assert len(json.loads(stored(tmp_path)["test_judged"])["answers"]) == 3


SHARED = """
@pytest.fixture(scope="module")
def shared():
    with watch(replay=True) as run:
        agent(client)
    return run

@pytest.mark.parametrize("n", range(4))
def test_shared(attest, shared, n):
    attest.evaluate(expect(shared).passes_judge(f"It meets rule {n}."))
"""


def test_workers_that_share_a_fixture_keep_each_others_answers(run, tmp_path):
    with ScriptedProvider(scores(0.9, "fine")) as judge:
        first = run(SHARED, "-pxdist.plugin", "-n2", **judge.environment())
    assert [len(json.loads(each)["answers"]) for each in stored(tmp_path).values()] == [4], first.output


def test_a_miss_fails_whatever_the_agent_or_the_test_makes_of_it(run, model):
    source = """
    ORDER = os.environ.get("ORDER", "A-17")

    def test_swallowed_by_the_agent_failed():
        with watch(replay=True):
            swallowing(agent, client, ORDER)

    def test_swallowed_by_the_test_failed():
        try:
            with watch(replay=True):
                agent(client, ORDER)
        except Exception:
            pytest.skip("never mind")

    @pytest.mark.xfail
    def test_expected_failed():
        with watch(replay=True):
            agent(client, ORDER)

    def test_does_less_failed():
        with watch(replay=True):
            agent(client) if ORDER == "A-17" else None

    def test_may_do_less_passed():
        with watch(replay=True, allow_unused=True):
            agent(client) if ORDER == "A-17" else None

    @pytest.mark.skipif(ORDER == "A-17", reason="new")
    def test_never_recorded_failed():
        with watch(replay=True):
            agent(client)
    """
    assert run(source).code == 0
    missed = run(None, ORDER="B-2", CI="1")
    missed.assert_outcomes_match_names()
    assert (missed.code, len(model.requests)) == (1, 10)
    for name in ("test_swallowed_by_the_agent_failed", "test_swallowed_by_the_test_failed", "test_expected_failed"):
        assert all(text in missed.messages[name] for text in ("A-17", "B-2", "--attest-record=all", f"::{name}`"))
    assert "there is no fixture" in missed.messages["test_never_recorded_failed"]


MANY = """
@pytest.fixture(scope="module")
def shared():
    with watch(replay=True) as run:
        agent(client, "shared")
    return run

@pytest.mark.parametrize("order", ["a/b", "a?b", "A/B"])
def test_each(attest, shared, order):
    for label in (True, True, "again"):
        with watch(replay=label) as run:
            agent(client, order)
        attest.evaluate(expect(run).output_contains(order))

class TestGroup:
    def test_each(self):
        with watch(replay=True):
            agent(client)
"""


def test_every_watch_trial_and_parameter_has_its_own_fixture(run, model, tmp_path):
    assert run(MANY, "--attest-trials=2").code == 0
    assert len({name.lower() for name in stored(tmp_path)}) == 1 + 3 * 3 * 2 + 1
    assert run(None, "-k", "A/B", key=False, CI="1").code == 0
    parallel = run(None, "-p", "xdist", "-n2", "--attest-trials=2", "--attest-unused", key=False, CI="1")
    assert (parallel.code, len(model.requests)) == (0, 40), parallel.output
    assert "0 live model calls" in parallel.output


def test_only_fixtures_that_are_proven_unused_are_listed(run, tmp_path):
    def listed(*arguments, source=None):
        result = run(source, "--attest-unused", *arguments, CI="1")
        found = sorted(line.rpartition("/")[2][:9] for line in result.output.split() if ".attest.json" in line)
        assert result.code == int(bool(found)), result.output
        return found

    run(MANY)
    assert listed("-k", "TestGroup") == listed("test_it.py::TestGroup") == listed("--collect-only") == []
    fewer = MANY.replace('(True, True, "again")', '(True, "again")').replace("TestGroup", "Gone")
    assert listed("--collect-only", source=fewer) == ["TestGroup"]
    assert listed() == ["TestGroup", "test_each", "test_each", "test_each"]
    (tmp_path / "attest_fixtures/test_it").rename(tmp_path / "attest_fixtures/test_moved")
    assert len(listed("--collect-only")) == 11


def test_placeholder_keys_reach_only_the_files_that_have_fixtures(run, tmp_path):
    source = """
    def test_replays(attest):
        with watch(replay=True) as run:
            agent(client)
        assert "ANTHROPIC_API_KEY" not in os.environ
        assert not os.environ["CI"] or "judge_configured" not in attest._manager.capabilities
    """
    run(source)
    other = "import os\nKEY = os.environ.get('OPENAI_API_KEY')\ndef test_other():\n    assert KEY is None\n"
    (tmp_path / "test_other.py").write_text(other + "    assert 'OPENAI_API_KEY' not in os.environ\n")
    result = run(None, key=False, CI="1")
    assert result.outcomes == {"test_replays": "passed", "test_other": "passed"}, result.output


def test_blocked_egress_records_nothing_by_default(run, model):
    result = run(JUDGED, "--attest-egress=block")
    assert ("there is no fixture" in result.messages["test_judged"], model.requests) == (True, [])


# Each call costs $0.01, and with max_tokens reserves a little more.
DEAR = Reply("again", input_tokens=1000, output_tokens=1000)
LOOP = """
def loop(model="gpt-4.1", calls=50):
    for _ in range(calls):
        client.chat.completions.create(**ask("x" * 1000, max_tokens=1000) | {"model": model})
"""


def test_a_tests_budget_stops_a_looping_agent_before_the_call(run, model):
    model.play(DEAR)
    source = """
@pytest.mark.xfail
@pytest.mark.attest_budget(max_cost_usd=0.035)
def test_loops_failed():
    with watch():
        swallowing(loop)

@pytest.mark.attest_budget(max_cost_usd=1)
def test_has_no_price_failed():
    with watch():
        swallowing(loop, "home-made")

@pytest.mark.attest_budget(max_cost_usd=0)
def test_is_free_passed():
    with watch(prices=(0, 0)):
        loop("home-made", 2)

@pytest.mark.attest_budget(max_cost_usd=0.035)
def test_counts_each_call_once_passed(attest):
    with watch() as outer:
        with watch() as inner:
            loop(calls=2)
    for run in (inner, outer):
        attest.evaluate(expect(run).cost_under(0.021))
    with watch():
        loop(calls=1)
"""
    result = run(LOOP + source)
    result.assert_outcomes_match_names()
    assert len(model.requests) == 3 + 0 + 2 + 3
    assert "the test's budget has $0.005 left" in result.messages["test_loops_failed"]
    assert "'home-made' has no known price" in result.messages["test_has_no_price_failed"]


@pytest.mark.parametrize(("options", "outcome"), [([], "skipped"), (["--attest-strict"], "failed")])
def test_the_runs_budget_is_shared_by_workers(run, model, options, outcome):
    model.play(DEAR)
    source = """
@pytest.mark.parametrize("n", range(4))
def test_loops(n):
    with watch():
        swallowing(loop)
"""
    result = run(LOOP + source, "-p", "xdist", "-n2", "--attest-budget=0.055", *options)
    assert (set(result.outcomes.values()), len(model.requests)) == ({outcome}, 5), result.output
    assert "ATTEST_BUDGET_USD" in result.messages["test_loops[0]"]


def test_attest_replay_ends_with_each_test_and_trial(run, model, tmp_path):
    source = """
    def fresh(order="A-17"):
        with openai.OpenAI() as built:
            return agent(built, order)

    def test_records_passed():
        with record("refund") as capture:
            fresh()
        assert capture.result.verified

    def test_replays_passed(attest, attest_replay):
        attest_replay("refund", mode="strict")
        attest.evaluate(expect(said(fresh())).output_contains("A-17"))

    @pytest.mark.xfail
    def test_strict_miss_failed(attest_replay):
        attest_replay("refund", mode="strict")
        swallowing(fresh, "B-2")

    def test_auto_miss_skipped(attest_replay):
        attest_replay("refund")
        assert fresh("B-2") == "Refunded A-17."

    def test_off_passed(attest_replay):
        assert attest_replay("absent", mode="off").env == {}
    """
    result = run(source, "--attest-trials=2")
    result.assert_outcomes_match_names()
    assert len(model.requests) == 4
    assert result.messages["test_auto_miss_skipped"].startswith("not evaluated: replay_miss")
    assert [row["reason"] for row in result.rows("test_auto_miss_skipped")] == ["replay_miss"]
    assert "attest replay: 4 replayed · 2 live model calls · $0.00 · 1 replay misses" in result.output
    assert run(None, "tests/attest").outcomes == {"test_refund": "passed"}
    blocked = run(None, "-k", "auto_miss", "--attest-egress=block")
    assert (blocked.outcomes, len(model.requests)) == ({"test_auto_miss_skipped": "skipped"}, 4)


def test_an_async_test_is_budgeted_recorded_and_replayed_on_the_shared_daemon(run, model, start_daemon):  # noqa: F811
    source = """
    import asyncio, datetime
    from tests.watch.agents import async_agent

    @pytest.mark.asyncio
    @pytest.mark.attest_budget(max_cost_usd=0.5)
    async def test_it(attest):
        order = f"A-17 for ann@example.com at {datetime.datetime.now().isoformat()}"
        async with openai.AsyncOpenAI() as own, watch(replay=True) as run:
            await asyncio.gather(async_agent(own, order), async_agent(own, "B-2"))
        await attest.evaluate_async(expect(run).passes_judge("It refunds."))
    """
    with ScriptedProvider() as judge:
        daemon = start_daemon(**judge.environment())
        options = "-p", "pytest_asyncio.plugin", "-Wignore::pytest.PytestDeprecationWarning", "--attest-budget=1"
        for variables in ({"ATTEST_SOCKET": daemon.path}, {"key": False, "CI": "1"}):
            result = run(source, *options, **variables)
            assert (result.outcomes, len(model.requests), len(judge.requests)) == ({"test_it": "passed"}, 4, 1), (
                result.output
            )
