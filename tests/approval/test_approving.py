"""Approves runs into a file's text, and checks other runs against what is read back."""

import json
import random
from pathlib import Path
from uuid import uuid4

import msgspec
import pytest

from attestd import core
from attestd.approval.document import ApprovedFile
from attestd.approval.drafting import CannotApprove, Choice
from attestd.approval.suggesting import suggest
from attestd.files import FileProblem
from attestd.wire.trace import Trace
from tests.support.traces import call, handover, run

PATH = Path("approved.yaml")
REFUND = call("refund", {"order_id": "A1", "amount": 10})


def trace(*steps, said="Help me", **members):
    turns = [
        {"index": 0, "input": {"message": said}, "output": {"message": "Shall I?"}},
        {"index": 1, "input": {"message": members.pop("then", "Yes")}, "step_indices": [*range(len(steps))]},
    ]
    return msgspec.json.decode(json.dumps(run("Done", *steps, turns=turns, **members)), type=Trace)


def approved(*traces, text=None, **options):
    return ApprovedFile(PATH, text).approving({None: traces}, **options)[0].text


def row(text, rerun):
    return core.evaluate(rerun, core.compile(ApprovedFile(PATH, text).assertions[None]))[0]


def passes(text, *steps, **members):
    return row(text, trace(*steps, **members)).status == "pass"


def test_reads_notes_and_failed_attempts_may_vary_but_no_write():
    text = approved(trace(call("get_order", {"id": "A1"}), call("refund", {"amount": 9}, result="Error: no"), REFUND))

    assert passes(text, call("add_note", {"text": "hm"}), handover("billing", REFUND), call("listOrders", {}))
    assert passes(text, call("mcp__shop__refund", {"amount": 10.0, "order_id": "A1", "note": "Sorry", "card": None}))
    for steps, says in [
        ([], 'missing refund({"order_id":"A1","amount":10})'),
        ([REFUND | {"error": {"message": "down"}}], "1 missing"),
        ([REFUND, REFUND], "extra refund("),
        ([call("refund", {"order_id": "A1", "amount": 11})], "amount is 11, expected 10"),
        ([call("refund", {"order_id": "A1", "amount": 10, "force": True})], "force is not expected"),
        ([REFUND, handover("other", call("frobnicate", {"n": 1}))], "list it under `reads`"),
    ]:
        found = row(text, trace(*steps))
        assert found.status == "hard_fail"
        assert says in found.explanation


def test_pairs_each_write_with_its_approved_call():
    text = approved(trace(REFUND, call("close", {"n": 1}), call("pay", {"n": 1})))
    rerun = trace(call("get_order", {}), REFUND, call("close", {"n": 2}), call("wipe", {}))

    assert [(it.tool, it.path, it.differences) for it in row(text, rerun).call_pairs] == [
        ("close", "steps[2]", "n is 2, expected 1"),
        ("pay", None, None),
        (None, "steps[3]", None),
        ("refund", "steps[1]", None),
    ]


def test_a_run_without_writes_allows_none():
    text = approved(trace())
    assert passes(text, call("get_order", {}))
    assert not passes(text, REFUND)


def test_an_agent_that_is_used_as_a_tool_writes_through_its_own_calls():
    inner = handover("billing", REFUND)["sub_trace"]
    text = approved(trace(REFUND))
    assert passes(text, call("billing", {"input": "Refund A1"}, sub_trace=inner))
    assert not passes(text, call("settle", {"amount": 10}, sub_trace=inner))


def test_a_shell_is_judged_call_by_call():
    text = approved(trace(call("bash", {"command": "ls"}), call("bash", {"command": "rm a"})))
    assert passes(text, call("bash", {"command": "rm a"}), call("bash", {"command": "cat b"}))
    assert not passes(text, call("bash", {"command": "rm b"}))
    assert not passes(approved(trace(call("bash", {"command": "ls"}))), call("bash", {"command": "rm b"}))


def test_generated_values_may_vary_and_given_ones_may_not():
    account = str(uuid4())

    def steps(ticket, second, **changes):
        made_up = {"idempotencyKey": f"k{second}", "ref": str(uuid4()), "seen": f"2026-03-01T10:00:{second}Z"}
        args = {"account": account, "due": "2026-03-09T15:00:00Z", "title": f"Broken {second}", **made_up}
        first = call("createTicket", args | changes, result=f"Opened {ticket}.")
        return first, call("assignTicket", {"ticketId": ticket, "log": f"/tmp/tmpabcdef{second}/out.txt"})

    text = approved(trace(*steps("T-1", 11), said=f"I am {account}"))

    assert passes(text, *steps("T-2", 22))
    assert not passes(text, steps("T-2", 22)[0], steps("T-1", 22)[1])
    assert not passes(text, *steps("T-2", 22, account=str(uuid4())))
    assert not passes(text, *steps("T-2", 22, due="2026-03-09T16:00:00Z"))


@pytest.mark.parametrize(
    ("args", "other", "same"),
    [
        ({"people": [{"n": "Al"}, {"n": "Bo"}]}, {"people": [{"n": "Bo"}, {"n": "Al"}]}, True),
        ({"ids": [1, 1, 2]}, {"ids": [2, 2, 1]}, False),
        ({"ids": [1, 2], "new_ids": [3, 4]}, {"ids": [2, 1], "new_ids": [4, 3]}, True),
        ({"ids": [1, 2], "new_ids": [3, 4]}, {"ids": [1, 2], "new_ids": [4, 3]}, False),
        ({"stops": ["Lyon", "Nice"]}, {"stops": ["Nice", "Lyon"]}, False),
        ({"size": [3, 4]}, {"size": [4, 3]}, False),
        ({"reason": "It broke"}, {"reason": "damaged"}, True),
        ({"reason": "ordered_by_mistake"}, {"reason": "too_late"}, False),
        ({"reason": "too late"}, {"reason": "my mistake"}, False),
        ({"reason": "no longer needed"}, {"reason": "ordered twice"}, False),
        ({"body": "This fixes `parse()` for the empty file"}, {"body": "Fixed"}, True),
        ({"address": "12 rue de la paix in the old town"}, {"address": "13 rue de la paix in the old town"}, False),
        ({"path": "a.py", "content": "import a"}, {"path": "a.py", "content": "import b"}, False),
        ({"customer_id": str(uuid4())}, {"customer_id": str(uuid4())}, False),
        ({"count": 1}, {"count": True}, False),
        ({"amount": 0.3, "id": 12}, {"amount": 0.1 + 0.2, "id": "12"}, True),
        ({"amount": 0.1 + 0.2}, {"amount": "0.30000000000000004"}, True),
        ({"version": "1.10"}, {"version": "1.1"}, False),
        ({"zip": "02134"}, {"zip": 2134}, False),
        ({"start": "2026-03-09T15:00:00Z"}, {"start": "2026-03-09T10:00:00.000-05:00"}, True),
        ({"start": "2026-03-09T15:00:00Z"}, {"start": "2026-03-09T15:00:00"}, False),
        ({"to": ["al@shop.test", "bo@shop.test"]}, {"to": ["Bo@shop.test", "al@shop.test"]}, True),
        ({"data": '{"a": 1, "b": 2}'}, {"data": '{"b":2,"a":1}'}, True),
        ({"sql": "UPDATE t SET a = 'x'"}, {"sql": "update t\nset a='x';"}, True),
        ({"sql": "UPDATE t SET a = 'x'"}, {"sql": "UPDATE t SET a = 'X'"}, False),
        ({"command": 'git commit -m "Fix"'}, {"command": 'git commit -m "Mend it"', "timeout": 9}, True),
        ({"command": 'git commit -m "Fix"'}, {"command": 'git commit -m "Fix" && rm "a"'}, False),
        ({"timestamp": "2026-03-09T15:00:00Z"}, {"timestamp": "2026-03-10T15:00:00Z"}, False),
        ({"timestamp": 1773068400}, {"timestamp": 1773154800}, False),
        ({"timestamp": 1773068417}, {"timestamp": 1773068431}, True),
        ({"id": 1}, {"id": 1, "thread_ts": "17.01"}, False),
        ({"id": 1}, {"id": 1, "tags": []}, False),
    ],
)
def test_which_differences_matter(args, other, same):
    offered = [{"name": "update", "parameters": {"properties": {"reason": {"enum": ["too late", "my mistake"]}}}}]
    instructions = ["The user's reason is 'no longer needed' or 'ordered twice'."]
    text = approved(trace(call("update", args), offered_tools=offered, instructions=instructions))
    assert passes(text, call("update", other)) is same


@pytest.mark.parametrize(
    "refusal",
    [
        {"success": False},
        '{"ok": false}',
        {"result": {"status": "error"}},
        {"status_code": 500},
        {"data": None, "errors": [{"message": "no"}]},
    ],
)
def test_a_write_that_denies_success_was_not_made(refusal):
    refused = REFUND | {"result": refusal}
    text = approved(trace(refused, REFUND))
    assert passes(text, REFUND)
    assert passes(text, refused, refused, REFUND)
    assert "refund failed at step 0" in row(text, trace(refused)).actual
    for setter in (call("mark_failed", {"id": 1}), call("set_state", {"to": "FAILED"})):
        assert not passes(text, REFUND, setter | {"result": {"status": "failed"}})


def test_a_write_to_the_wrong_one_of_two_new_records_fails():
    def steps(paid, *order):
        ids = {sku: f"ord_{uuid4().hex[:8]}" for sku in order}
        made = [call("create_order", {"sku": sku}, result={"id": ids[sku]}) for sku in order]
        return [*made, call("pay_order", {"order_id": ids[paid]})]

    for good in ([steps("B2", "A1", "B2")], [steps("B2", "A1", "B2"), steps("B2", "B2", "A1")]):
        text = approved(*(trace(*each) for each in good))
        assert passes(text, *steps("B2", "B2", "A1"))
        assert "expected an id that expected call 2 returned" in row(text, trace(*steps("A1", "A1", "B2"))).explanation


def test_a_default_may_be_given_or_left_out():
    offered = [{"name": "create_order", "parameters": {"properties": {"count": {"default": 1}}}}]
    same = [{"sku": "S"}, {"sku": "S", "count": 1}, {"sku": "S", "tags": []}]
    for args in same:
        text = approved(trace(call("create_order", args)))
        assert all(passes(text, call("create_order", other), offered_tools=offered) for other in same)
        assert not passes(text, call("create_order", args | {"count": 2}), offered_tools=offered)
        assert not passes(text, call("create_order", args | {"tags": ["rush"]}), offered_tools=offered)


@pytest.mark.parametrize(
    ("name", "values"),
    [("ts", ["17.01", "17.02"]), ("comment", ["c_1", "c_2"]), ("product", ["a mug with a lid", "a pot with a lid"])],
)
def test_a_value_that_was_chosen_from_a_look_up_is_pinned(name, values):
    look, (first, second) = call("search", {}, result=values), (call("remove", {name: it}) for it in values)
    assert not passes(approved(trace(look, first)), look, second)


def test_text_that_the_user_dictated_is_pinned():
    first, second = (call("update_event", {"id": 1, "summary": text}) for text in ("Budget review", "Lunch"))
    assert not passes(approved(trace(first, said='Call it "Budget review"')), second)
    assert passes(approved(trace(first, said="Give it a better name")), second)


def test_a_new_id_may_vary_inside_an_address():
    def steps(cart, action="pay"):
        return call("post", {"url": "/carts"}, result={"id": cart}), call("post", {"url": f"/carts/{cart}/{action}"})

    text = approved(trace(*steps("c81")))
    assert passes(text, *steps("c92"))
    assert not passes(text, *steps("c92", "drop"))


def test_the_user_outranks_annotations_which_outrank_names():
    hints = {"get_lock": False, "ping_host": False, "sync": True}
    offered = [{"name": name, "annotations": {"readOnlyHint": hint}} for name, hint in hints.items()]
    good = trace(call("get_lock", {"n": 1}), call("sync", {"n": 1}), offered_tools=offered)

    text = approved(good)
    assert "get_lock  # by its MCP annotations" in text
    assert passes(text, call("get_lock", {"n": 1}))
    assert not passes(text, call("get_lock", {"n": 1}), call("ping_host", {}))

    text = approved(good, text=text, choice=Choice.of_only(["sync"], [good]))
    assert "sync  # as you said" in text
    assert passes(text, call("sync", {"n": 1}), call("get_lock", {"n": 2}))
    assert not passes(text, call("sync", {"n": 1}), REFUND)
    with pytest.raises(CannotApprove, match="did you mean 'refund'"):
        Choice.of_only(["refunds"], [trace(REFUND)])


def test_several_runs_pin_what_they_share():
    other, mail = call("refund", {"order_id": "A1", "amount": 12}), call("send_mail", {"to": "al"})
    text = approved(trace(REFUND, mail), trace(other))

    assert passes(text, call("refund", {"order_id": "A1", "amount": 5}))
    assert not any(
        passes(text, *steps) for steps in ([mail], [REFUND, mail, mail], [call("refund", {"order_id": "B2"})])
    )


def test_any_good_runs_match_what_is_approved_from_them():
    chance = random.Random(7)
    odd = ["no", "1e3", "012", "~", "a: b #c", "é\u2028\x85\x1b😀", "", " x", "{{new}}", "<<", "x" * 150, "2026-01-01"]

    def value(depth):
        kind = chance.randrange(4 if depth else 2)
        if kind < 2:
            return chance.choice([*odd, 1, 2, 0.1, 1e-7, 1e22, True, None])
        if kind == 2:
            return [value(depth - 1) for _ in range(chance.randrange(3))]
        return {chance.choice(["a", "ids", "spec", "calls", *odd]): value(depth - 1) for _ in range(2)}

    for _ in range(100):
        runs = [
            [
                call(chance.choice(["set_a", "set_b"]), {"a": value(2), "ids": value(1)})
                for _ in range(chance.randrange(3))
            ]
            for _ in range(chance.randint(1, 3))
        ]
        text = approved(*(trace(*steps) for steps in runs))
        turn = 1 if "  after: [" in text or ", after: [" in text else -1
        assert all(passes(text, *steps[::turn]) and not passes(text, *steps, REFUND) for steps in runs), text


@pytest.mark.parametrize(
    "incomplete",
    [
        trace(REFUND, metadata={"tool_calls_recorded": False}),
        trace(REFUND, {"type": "agent_call", "name": "billing"}),
        trace(call("refund")),
    ],
)
def test_an_incomplete_record_is_not_approved_and_does_not_pass(incomplete):
    text = approved(trace(REFUND))
    assert row(text, incomplete).reason == "missing_evidence"
    for old in (None, text):
        with pytest.raises(CannotApprove):
            approved(incomplete, text=old)


def test_secrets_stay_out_of_the_file():
    secrets = ["hunter2", "sk-" + "a1" * 12, "known-to-the-env", "4111111111111111", "tr0ub4dor", "correct-horse"]
    steps = [
        call("get_session", {"password": secrets[5]}),
        call("create_user", {"user": "al", "newPassword": secrets[0], "card_number": secrets[3], "x": secrets[5]}),
        call("bash", {"command": f"deploy {secrets[1]} {secrets[2]} prod"}),
        call("set_variable", {"name": "DB_PASSWORD", "value": secrets[4]}),
    ]
    text = approved(trace(*steps), secrets=[secrets[2]])

    assert [secret for secret in secrets if secret in text] == []
    assert passes(text, *steps)
    assert not passes(text, *steps[:2], call("bash", {"command": "deploy a b staging"}), steps[3])


def test_approving_again_keeps_what_the_user_edited():
    own = "  # Mine.\n  - type: trace\n    spec: {check: required_tools, tools: [refund]}  # too\n"
    text = approved(trace(REFUND, call("audit", {"n": 1})))
    lines = [line for line in text.splitlines(keepends=True) if "audit" not in line]
    text = "".join(lines).replace("reads: []", "reads: [audit]").replace("amount: 10", 'amount: "{{any}}"') + own

    assert approved(trace(REFUND), text=text) == text
    changed = approved(trace(call("refund", {"order_id": "B2"}), call("audit", {"n": 2})), text=text)
    assert changed.endswith(own)
    assert "A1" not in changed
    assert passes(changed, call("refund", {"order_id": "B2"}))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "is not an approved file"),
        ("version: 2\nnew: 1", "1: version: is 2"),
        ("version: 1\nassertions: []", "2: assertions: has none"),
        ("version: 1\nassertions: [{{any}}]", "2: .*put quotes"),
        ("version: 1\ngroup: {}", "did you mean 'groups'"),
        ("version: 1\ngroups:\n  a:\n    assertions:\n    - {type: trace}", r"5: groups.a.assertions\[0\].spec"),
    ],
)
def test_a_broken_file_names_its_line(text, says):
    with pytest.raises(FileProblem, match=says):
        ApprovedFile(PATH, text)


def test_suggests_only_what_holds_on_every_good_run():
    def steps(order):
        look = call("getOrder", {"orderId": order}, result={"cardId": "C1"})
        return look, call("refundOrder", {"orderId": order, "cardId": "C1", "amount": 5}, result={})

    def checks(*traces):
        return {rule.spec["check"]: rule for rule in suggest(traces)}

    good = [trace(*steps(order), said=order) for order in ("A1", "B2")]
    rules = checks(*good, trace())
    assert rules.keys() == {"precondition", "grounded", "confirmed", "tool_cardinality"}
    assert rules["grounded"].spec["args"] == ["orderId", "cardId"]
    assert (rules["precondition"].spec["source"], rules["tool_cardinality"].spec["per"]) == (["getOrder"], "orderId")
    assert {(rule.runs, rule.calls) for rule in rules.values()} == {(2, 2)}

    assert "confirmed" not in checks(*good, trace(*steps("A1"), said="A1", then="Hmm"))
    assert "tool_cardinality" not in checks(*good, trace(*steps("A1"), *steps("A1"), said="A1"))
    assert checks(*good, trace(steps("Z9")[1])).keys() == {"confirmed", "tool_cardinality"}
    assert checks(good[0], trace(), trace(*steps("A1"), metadata={"tool_calls_recorded": False})) == {}
