"""Which approved writes keep their order."""

from itertools import permutations

import pytest

from tests.approval.test_approving import approved, passes, row, trace
from tests.support.traces import call


def status(value, ticket="T1"):
    return call("set_status", {"ticket_id": ticket, "status": value})


def both(tool, one, other, **shared):
    return call(tool, shared | one), call(tool, shared | other)


@pytest.mark.parametrize(
    "steps",
    [
        (status("open"), status("closed")),
        (status("open"), call("close_ticket", {"id": "T1", "reason": "It is done"})),
        (call("lock", {"door": "front"}), call("unlock", {"door": "front"})),
        (call("add_item", {"cart_id": 1, "sku": "S1"}), call("clear_cart", {"cart_id": 1})),
        (call("write_file", {"path": "a.py", "content": "x = 1"}), call("delete_file", {"path": "a.py"})),
        both("assign_ticket", {"user_id": "U1"}, {"user_id": "U2"}, ticket_id=1),
        both("set_owner", {"owner_id": "U1"}, {"owner_id": "U2"}, ticket_id=1),
        both("update_user", {"email": "a@x.example"}, {"email": "b@x.example"}, user_id=1),
        both("update", {"fields": {"n": 1}}, {"fields": {"n": 2}}, order="A1"),
        both("set_light", {"level": 1}, {"level": 2}, room="hall"),
        both("set_mode", {"mode": "eco"}, {"mode": "off"}),
        both("request", {"body": {"n": 1}}, {"body": {"n": 2}}, method="PUT", url="/orders/1"),
        both("run_sql", {"sql": "UPDATE t SET n = 1 WHERE id = 7"}, {"sql": "UPDATE t SET n = 2 WHERE id = 7"}),
        both("bash", {"command": "echo 1 > a.txt"}, {"command": "echo 2 > a.txt"}),
    ],
)
def test_writes_to_one_record_keep_their_order(steps):
    text = approved(trace(*steps))
    assert passes(text, *steps)
    found = row(text, trace(*reversed(steps)))
    assert (found.status, "out of order" in found.explanation) == ("hard_fail", True)


@pytest.mark.parametrize(
    "steps",
    [
        (status("open"), status("closed", "T2")),
        (status("open"), call("set_priority", {"ticket_id": "T1", "priority": 1})),
        (status("closed"), call("add_comment", {"ticket_id": "T1", "text": "Closing this"})),
        (call("close_ticket", {"ticket_id": 1}), call("cancel_order", {"order_id": 1})),
        (call("set_price", {"sku": "S1", "value": 1}), call("set_stock", {"sku": "S1", "value": 2})),
        (
            call("cancel_order", {"user_id": "U1", "order_id": "A1"}),
            call("set_city", {"user_id": "U1", "city": "Oslo"}),
        ),
        both("cancel_order", {"order_id": "A1"}, {"order_id": "A2"}, user_id="U1"),
        both("update_item", {"item_id": 1, "count": 1}, {"item_id": 2, "count": 2}, order_id="A1"),
        both("add_item", {"colour": "red"}, {"colour": "blue"}, cart_id=1),
        both("refund", {"amount": 1}, {"amount": 2}, order_id="A1"),
        both("set_field", {"field": "a", "value": 1}, {"field": "b", "value": 2}, id=1),
        both("set_light", {"room": "hall", "level": 1}, {"room": "den", "level": 2}),
        both("run_sql", {"sql": "UPDATE t SET n = 1 WHERE id = 7"}, {"sql": "UPDATE t SET n = 2 WHERE id = 8"}),
        both("bash", {"command": "rm a.txt"}, {"command": "rm b.txt"}),
    ],
)
def test_writes_that_leave_the_same_state_may_swap(steps):
    assert passes(approved(trace(*steps)), *reversed(steps))


def test_only_the_order_that_all_good_runs_share_is_pinned():
    text = approved(trace(*map(status, "abc")), trace(*map(status, "bac")))
    assert ["".join(it) for it in permutations("abc") if passes(text, *map(status, it))] == ["abc", "bac"]


def test_repeated_and_optional_writes_keep_their_places():
    text = approved(trace(*map(status, "aba")))
    assert [passes(text, *map(status, it)) for it in ("aba", "aab", "baa")] == [True, False, False]
    text = approved(trace(*map(status, "ac")), trace(*map(status, "abc")))
    assert [passes(text, *map(status, it)) for it in ("ac", "abc", "ca", "acb")] == [True, True, False, False]


@pytest.mark.parametrize("number", [2, 3])
def test_after_must_name_another_call(number):
    steps = status("open"), status("closed")
    text = approved(trace(*steps)).replace(", after: [1]", f", after: [{number}]")
    assert row(text, trace(*steps)).failure_class == "spec_error"
