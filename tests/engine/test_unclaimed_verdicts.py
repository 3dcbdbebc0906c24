from attestd.wire.limits import MAX_ASSERTIONS
from tests.support.traces import run

PLUGIN = "plugin", {"plugin_id": "tone"}


def test_the_oldest_unclaimed_plugin_verdicts_are_forgotten(start_engine):
    engine = start_engine()

    def submit(trace_id):
        names = {"trace_id": trace_id, "plugin_name": "tone", "assertion_id": "c0"}
        engine.result("submit_plugin_result", {**names, "result": {"status": "pass", "score": 1}})

    submit("oldest")
    # Long ids fill the room for several full batches in a few requests.
    for number in range(50):
        submit(f"{number}{'x' * 100 * MAX_ASSERTIONS}")
    submit("newest")
    found = [engine.outcomes(run(trace_id=name), PLUGIN) for name in ("oldest", "newest")]
    assert found == [["missing_evidence"], ["pass"]]
