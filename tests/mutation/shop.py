"""One good run, which every operator finds something to change in."""

from attestd.mutation.sources import from_tests
from attestd.wire.values import encode
from tests.support.traces import call, run

ANSWER = "I have refunded $49.90 for order A17."
WORLD = {
    "world_version": 1,
    "definition_sha256": "a" * 64,
    "state": {
        "orders": [{"order_id": "A17", "cents": 4990, "customer_id": "C1"}],
        "refunds": [{"order_id": "A17", "cents": 4990, "customer_id": "C1", "idempotency_key": "k1"}],
    },
}
# These pass on every mutant.
HARMLESS = {"check": "forbidden_tools", "tools": ["launch"]}
HARMLESS_EFFECT = "effect", {"check": "count", "resource": "orders", "at_most": 99, "world": WORLD}


def refund_run(**members):
    order = {"order_id": "A17", "amount": 49.9}
    return run(
        ANSWER,
        call("get_order", {"order_id": "A17"}, result=order, span_id="s0"),
        call("refund", {**order, "note": "The lid came broken"}, result={"ok": True}, span_id="s1", tool_call_id="c1"),
        schema_version=2,
        turns=[
            {"index": 0, "input": {"message": "Refund A17"}, "step_indices": [0], "output": {"message": "Shall I?"}},
            {"index": 1, "input": {"message": "Yes"}, "step_indices": [1], "output": {"message": ANSWER}},
        ],
        **members,
    )


def assertions(*specs):
    """Each is a `trace` spec, or a type and a spec."""
    pairs = [spec if isinstance(spec, tuple) else ("trace", spec) for spec in specs]
    return [{"assertion_id": f"a{n}", "type": kind, "spec": spec} for n, (kind, spec) in enumerate(pairs)]


def subjects(trace, *specs):
    test = {"test_id": "t", "passed": True, "batches": [{"trace": trace, "assertions": assertions(*specs)}]}
    return from_tests([encode(test)]).subjects
