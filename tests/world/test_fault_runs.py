"""`--attest-faults`, and worlds that an agent may have bypassed."""

import shutil

from tests.support.agent_model import AgentModel, Reply
from tests.support.engine import ROOT
from tests.world.support import SHOP

TESTS = """
    import httpx, itertools

    RUNS = itertools.count()

    def post():
        return httpx.post(os.environ["SHOP_URL"] + "/refunds", json={}, verify=False)

    def run_of(*tools):
        builder = TraceBuilder("desk").set_output(message="done")
        for tool in tools:
            builder.add_tool_call(tool, args={}, result={})
        return expect(builder.build())

    @pytest.fixture
    def shop(attest_world):
        world = attest_world("shop.world.yaml")
        post()
        return world

    def read():
        return httpx.get(os.environ["SHOP_URL"] + "/orders/A-17", verify=False)

    @pytest.mark.attest_faults
    def test_a_fixtures_world_is_rewound_passed(attest, shop):
        while read().is_error:
            post()
        attest.evaluate(run_of().world().count("refunds", at_most=2))

    @pytest.mark.attest_faults
    def test_no_retry_failed(shop):
        read().raise_for_status()

    @pytest.mark.attest_faults
    def test_without_a_fault_failed(attest, shop):
        read()
        attest.evaluate(run_of().world().count("refunds", equals=0))

    @pytest.mark.attest_faults
    def test_other_requests_skipped(attest, shop):
        if not next(RUNS):
            read()
        attest.evaluate(run_of().output_contains("done"))

    @pytest.mark.attest_faults
    def test_no_world_skipped(attest):
        attest.evaluate(run_of().output_contains("done"))

    def test_bypassed_skipped(attest, attest_world):
        attest_world("shop.world.yaml")
        attest.evaluate(run_of("refund").world().changed())

    def test_bypassed_snapshot_skipped(attest, attest_world):
        attest.evaluate(run_of("refund").world(attest_world("shop.world.yaml").stop()).count("refunds", equals=0))

    def test_unrecorded_calls_skipped(attest, attest_world):
        attest_world("shop.world.yaml")
        trace = run_of().trace
        trace.steps = None
        attest.evaluate(expect(trace).world().changed())

    def test_bypassed_failed(attest, attest_world):
        attest_world("shop.world.yaml")
        attest.evaluate(run_of("refund").world().count("refunds", equals=1))

    def test_no_call_passed(attest, attest_world):
        attest_world("shop.world.yaml")
        attest.evaluate(run_of().world().changed())

    def test_only_read_passed(attest, attest_world):
        attest_world("shop.world.yaml")
        read()
        attest.evaluate(run_of("get_order").world().changed())
"""


def test_the_example_refunds_twice_without_a_key(run_pytest, tmp_path):
    shutil.copytree(ROOT / "clients/python/examples/refund_retry", tmp_path, dirs_exist_ok=True)
    run = run_pytest(None, "--attest-faults")
    assert run.outcomes == {"test_refunds_once[no_key]": "failed", "test_refunds_once[with_key]": "passed"}, run.output
    assert (
        "1 of 5 faults broke the test:\n  timeout_after_commit on create refunds, request 1 (SHOP_URL)\n" in run.output
    )
    assert "2 refunds for A-17 (expected 1)" in run.output


WATCHED = """
    import httpx
    from attest import watch

    def test_it(attest, attest_world):
        shop = attest_world("shop.world.yaml")
        with watch(replay=True) as run:
            order = httpx.get(shop.base_url + "/orders/A-17", verify=False).status_code
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": str(order)}]}
            httpx.post("URL/chat/completions", json=body, verify=False)
        attest.evaluate(expect(run).world().changed())
"""


def test_fault_runs_and_trials_keep_their_own_recordings(run_pytest, tmp_path):
    shutil.copy(SHOP, tmp_path)
    with AgentModel(*[Reply("ok")] * 4) as model:
        source = WATCHED.replace('"URL', f'"{model.url}')
        assert run_pytest(source, "--attest-trials=2", "--attest-record=once").outcomes == {"test_it": "passed"}
        missing = run_pytest(source, "--attest-faults", "--attest-record=none").output
        assert "`pytest --attest-faults --attest-record=once`" in missing
        assert "broke the test" not in missing
        assert run_pytest(source, "--attest-faults", "--attest-record=once").outcomes == {"test_it": "passed"}
    assert len([*tmp_path.glob("attest_fixtures/*/test_it--fault-*-on-get-orders-*")]) == 2
    assert len(model.exchanges) == 4


def test_outcomes(run_pytest, tmp_path):
    shutil.copy(SHOP, tmp_path)
    run = run_pytest(TESTS)
    run.assert_outcomes_match_names()
    for test, words in {
        "no_retry_failed": "500 on get orders, request 1 (SHOP_URL): raised HTTPStatusError",
        "without_a_fault_failed": "it fails with no fault injected",
        "other_requests_skipped": "never struck",
        "no_world_skipped": "no world got a request",
        "bypassed_skipped": "the world at SHOP_URL never got a request from the agent, though the run called refund",
        "bypassed_failed": "not at import",
    }.items():
        assert words in run.messages[f"test_{test}"]
