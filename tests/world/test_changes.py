"""The check `changed`, and the checks that are drafted from a world."""

import json

import pytest

from attestd.traffic.drafts import relational_drafts
from tests.support.engine import batch_params, outcome
from tests.world.support import send, shop

CREATED = {"refunds": [{"order_id": "A-17"}, {"order_id": "A-17", "cents": 5}]}
UPDATED = {"orders": {"A-17": {"status": "refunded", "email": None}}}
ALL = {"created": CREATED, "updated": UPDATED, "deleted": {"orders": ["A-18"]}}


@pytest.fixture
def snapshot():
    world = shop()
    for cents in (5, 7):
        send(world, "POST /refunds", {"order_id": "A-17", "cents": cents, "customer_id": "C1"})
    send(world, "PATCH /orders/A-17", {"status": "refunded", "email": None, "cents": 4000})
    send(world, "DELETE /orders/A-18")
    return json.loads(world.snapshot(with_initial=True))


@pytest.fixture
def row_of(shared_engine):
    def evaluate(**spec):
        params = batch_params({"trace_id": "t", "output": {"message": "ok"}}, ("effect", {"check": "changed"} | spec))
        [row] = shared_engine.result("evaluate_batch", params)["results"]
        return outcome(row), row["explanation"]

    return evaluate


@pytest.mark.parametrize(
    ("change", "wanted", "words"),
    [
        ({}, "pass", "2 created, 1 updated, 1 deleted, and nothing else"),
        (
            {"created": {"refunds": [{"cents": 5}]}},
            "hard_fail",
            '"id":"R02","order_id":"A-17"}, which was not expected',
        ),
        ({"created": {"refunds": [{"cents": 5}] * 2}}, "hard_fail", '"A-17"} (expected {"cents":5})'),
        ({"created": CREATED | {"notes": [{}]}}, "hard_fail", "notes got no {}"),
        ({"updated": {"orders": {"A-17": {"status": "refunded"}}}}, "hard_fail", 'with {"email":null,"status"'),
        ({"updated": UPDATED | {"refunds": {"R01": {}}}}, "hard_fail", "refunds R01 was not updated"),
        ({"updated": {}}, "hard_fail", "orders A-17 was updated"),
        ({"deleted": {"orders": ["A-17"]}}, "hard_fail", "orders A-17 was not deleted; 1 more"),
        ({"deleted": {"order": []}}, "spec_error", "did you mean 'orders'"),
        ({"resource": "orders"}, "spec_error", "resource"),
    ],
)
def test_exactly_these_changes(row_of, snapshot, change, wanted, words):
    found, explanation = row_of(world=snapshot, **ALL | change)
    assert found == wanted
    assert words in explanation


def test_a_field_that_is_added_as_null_is_a_change(row_of, snapshot):
    snapshot["state"]["orders"][0]["note"] = None
    assert row_of(world=snapshot, **ALL)[0] == "hard_fail"


def test_several_worlds_are_one_and_each_must_show_its_beginning(row_of, snapshot):
    other = snapshot | {"state": {"mails": [{"id": "1"}]}, "initial": {"mails": {"id_field": "id", "records": []}}}
    assert row_of(world=[snapshot, other], **ALL)[0] == "hard_fail"
    assert row_of(world=[snapshot, other], **ALL | {"created": CREATED | {"mails": [{}]}})[0] == "pass"
    assert row_of(world=[snapshot, other | {"initial": None}], **ALL)[0] == "missing_evidence"
    assert row_of(world=[snapshot, snapshot], **ALL)[0] == "spec_error"


@pytest.mark.parametrize(
    ("calls", "wanted"),
    [
        ([], "pass"),
        ([("check_refund_policy", {"days": 40}, {"allowed": False}), ("search", {"query": "late"}, [])], "pass"),
        ([("get_policy", {}, {}), ("refund", {"cents": 5}, {})], "missing_evidence"),
        ([("get_order", {"id": "A-17"}, {"error": "not_found"})], "missing_evidence"),
        ([("add_note", {"text": "The customer asked too late."}, {})], "missing_evidence"),
        ([("frobnicate", {"id": 1}, {})], "missing_evidence"),
        (None, "missing_evidence"),
    ],
)
def test_a_world_with_no_request_passes_only_after_reads_that_worked(shared_engine, calls, wanted):
    steps = calls and [{"type": "tool_call", "name": name, "args": args, "result": it} for name, args, it in calls]
    spec = {"check": "changed", "world": json.loads(shop().snapshot(with_initial=True))}
    params = batch_params({"trace_id": "t", "steps": steps, "output": {"message": "no"}}, ("effect", spec))
    assert outcome(shared_engine.result("evaluate_batch", params)["results"][0]) == wanted


def test_related_resources_give_drafts(snapshot):
    assert [draft.id for draft in relational_drafts(snapshot["state"])] == [
        "relational-sum-refunds-cents-per-order_id",
        "relational-matches-refunds-customer_id-per-order_id",
    ]
    city = {"city_id": "1", "n": 1}
    assert len([*relational_drafts({"cities": [city], "trips": [city]})]) == 1
    assert not [*relational_drafts({"cities": [city, city], "trips": [city]})]
