"""`matches_approved()` with a world."""

import json
import shutil
import uuid

import msgspec
import pytest

from attestd.approval.of_test import approved_for_test
from attestd.checks.changes import Changed
from attestd.checks.view import TraceView
from attestd.wire.trace import Trace
from tests.client.conftest import run_pytest  # noqa: F401
from tests.world.support import SHOP, send, shop

STEP = {"type": "tool_call", "name": "refund", "args": {"order_id": "A-17"}, "result": {}}
TRACE = msgspec.json.decode(
    json.dumps({"trace_id": "t", "input": {"message": "Refund A-17"}, "output": {"message": "ok"}, "steps": [STEP]}),
    type=Trace,
)


def acted(second=1, amounts=(5, 7), link="R01", status="refunded", **more):
    world, now = shop(), f"2027-01-02T10:11:{second:02}.123Z"
    for cents in amounts:
        body = {"cents": cents, "meta": {"created_at": now, "by": "desk"}, "password": "hunter2-hunter2"} | more
        send(world, "POST /refunds", body, str(uuid.uuid4()))
    send(world, "PATCH /orders/A-17", {"status": status, "updated_at": now, "refund_id": link, "email": None})
    send(world, "DELETE /orders/A-18")
    return json.loads(world.snapshot(with_initial=True))


def approve(*worlds, text=None):
    return approved_for_test("it.yaml", text, "approve", [TRACE] * len(worlds), None, (), worlds[-1], worlds)


def verdict(text, world):
    _, changes = approved_for_test("it.yaml", text, "approve", world=world).specs
    assert changes.spec.pop("check") == "changed"
    return Changed.model_validate(changes.spec).evaluate(TraceView(TRACE)).verdict


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        ({"second": 2, "amounts": (7, 5), "link": "R02"}, "pass"),
        ({"amounts": (5, 8)}, "hard_fail"),
        ({"amounts": (5, 7, 7)}, "hard_fail"),
        ({"status": "paid"}, "hard_fail"),
        ({"link": "R09"}, "hard_fail"),
        ({"meta": {"created_at": "now", "by": "bot"}}, "hard_fail"),
    ],
)
def test_ids_keys_and_times_may_vary_and_nothing_else(change, wanted):
    text = approve(acted()).text
    assert "hunter2" not in text
    assert verdict(text, acted(**change)) == wanted


def test_several_runs_and_missing_worlds():
    text = approve(acted(), acted(status="closed")).text
    assert (verdict(text, acted(status="done")), verdict(text, None)) == ("pass", "missing_evidence")
    assert approve(acted(), text=text).text is None
    assert "cannot be pinned" in approve(acted(), acted(amounts=[5])).specs[0].spec["problem"]
    assert "never got a request" in approve(json.loads(shop().snapshot(with_initial=True))).specs[0].spec["problem"]
    [spec] = approved_for_test("it.yaml", approve(None).text, "approve", world=acted()).specs
    assert "has no `approved-changes`" in spec.spec["problem"]


SOURCE = """
    import httpx

    def test_refund(attest, attest_world):
        httpx.post(attest_world("shop.world.yaml").base_url + "/refunds", json={"cents": int(os.environ["CENTS"])})
        run = TraceBuilder("desk").add_tool_call("refund", args={}, result={}).set_output(message="done").build()
        attest.evaluate(expect(run).matches_approved())
"""


def test_pytest_pins_the_world_and_names_the_file(run_pytest, tmp_path):  # noqa: F811
    shutil.copy(SHOP, tmp_path)
    run = run_pytest(SOURCE, "--attest-approve", CENTS=5)
    assert (run.code, "approved: wrote attest_approved/test_it/test_refund.yaml" in run.output) == (0, True), run.output
    assert '(expected {"cents":5})' in run_pytest(SOURCE, CENTS=6).messages["test_refund"]
