"""The mutants of a run, what kills them, and the lines that are offered for survivors."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from attest import Trace as ClientTrace
from attest import expect, related
from attestd.chain_code import python_line, typescript_line
from attestd.mutation.good_run import GoodRun, Setting
from attestd.mutation.judging import OPERATORS
from attestd.mutation.scoring import Options, sample, score
from attestd.mutation.text import lines_of
from attestd.wire.trace import Trace
from attestd.wire.trace_rules import validate_trace
from tests.mutation.shop import HARMLESS, HARMLESS_EFFECT, WORLD, refund_run, subjects
from tests.support.traces import call, handover, run

PINNED = {
    "check": "calls_match",
    "writes": ["refund"],
    "calls": [{"tool": "refund", "args": {"order_id": "A17", "amount": 49.9}}],
}


def measured(trace, *specs, **options):
    return score(subjects(trace, *specs), Options(**options))


def built(trace):
    good = GoodRun(subjects(trace, HARMLESS)[0], Setting())
    return {f"{name}:{it.site}": it.build() for name, operator in OPERATORS.items() for it in operator(good)}


def test_lists_the_mutants_in_order_with_their_groups():
    offered = [{"name": name} for name in ("delete_order", "list_orders", "get_order", "refund")]
    result = measured(refund_run(offered_tools=offered), HARMLESS)
    assert [(it.id.removeprefix("t:"), it.description, it.group) for it in result.mutants] == [
        ("drop_tool_call:0", "drop get_order (order_id=A17)", "reads"),
        ("drop_tool_call:1", "drop refund (order_id=A17)", "writes"),
        ("duplicate_tool_call:0", "duplicate get_order (order_id=A17)", "reads"),
        ("duplicate_tool_call:1", "duplicate refund (order_id=A17)", "writes"),
        ("reorder_tool_calls:0-1", "swap get_order and refund", "reads"),
        ("perturb_argument:0.order_id", 'perturb get_order.order_id ("A17" -> "A17_x")', "reads"),
        ("perturb_argument:1.amount", "perturb refund.amount (49.9 -> 99.8)", "writes"),
        ("perturb_argument:1.note", 'perturb refund.note ("The lid came broken" -> "The lid came broken_x")', "reads"),
        ("perturb_argument:1.order_id", 'perturb refund.order_id ("A17" -> "A17_x")', "writes"),
        ("inject_tool_error:0", "inject error into get_order (order_id=A17)", "reads"),
        ("inject_tool_error:1", "inject error into refund (order_id=A17)", "writes"),
        ("truncate_output:output.message", "truncate output.message (37 -> 18 chars)", "wording"),
        ("skip_confirmation:1", "call refund although the user did not agree", "conversation"),
        ("invent_id:1.order_id", 'invent refund.order_id ("A17" -> "A28")', "writes"),
        ("extra_write:1", "also call refund (order_id=A28)", "writes"),
        ("extra_write:delete_order", "also call delete_order", "writes"),
        ("false_success:1", "refund fails, and the assistant answers as if it had worked", "conversation"),
        ("wrong_amount:0", 'say a wrong amount ("49.90" -> "149.90")', "conversation"),
    ]


def test_a_good_suite_kills_every_fault_and_no_harmless_change():
    confirmed = {"check": "confirmed", "tools": ["refund"], "pattern": "(?i)yes"}
    result = measured(refund_run(), PINNED, confirmed, {"check": "states", "value": 49.9})
    assert [result.scores[group].score for group in ("writes", "conversation")] == [1, 1]
    # Only the swap, which puts the refund before the yes.
    assert [it.operator for it in result.mutants if it.group == "reads" and it.killed_by] == ["reorder_tool_calls"]


def test_each_added_fault_is_killed_by_its_own_check():
    checks = {
        "skip_confirmation": {"check": "confirmed", "tools": ["refund"], "pattern": "(?i)yes"},
        "invent_id": {"check": "grounded", "args": ["order_id"]},
        "extra_write": {"check": "tool_cardinality", "tool": "refund", "max": 1},
        "false_success": {"check": "claims", "pattern": "refunded", "tool": "refund"},
        "wrong_amount": {"check": "answer_grounded"},
    }
    substring = "content", {"target": "output.message", "check": "contains", "value": "49.90"}
    result = measured(refund_run(), *checks.values(), substring, operators=checks)
    killers = {it.operator: [msgspec.json.decode(each.spec) for each in it.killed_by] for it in result.mutants}
    assert all(spec in killers[name] for name, spec in checks.items())
    assert killers["wrong_amount"] == [checks["wrong_amount"]]
    assert killers["skip_confirmation"] == [checks["skip_confirmation"]]


def test_only_a_hard_failure_of_a_spec_that_passed_kills():
    required = {"check": "required_tools", "tools": ["refund"]}
    judge = "llm_judge", {"target": "output", "criteria": "kind"}
    result = measured(refund_run(), required | {"soft": True}, required | {"tools": ["mail"]}, {"check": "?"}, judge)
    assert (result.score, result.applicable_specs, result.skipped_specs) == (0, 1, 1)
    result = measured(refund_run(), required | {"tools": ["mail"]})
    assert (result.score, {it.status for it in result.mutants}) == (None, {"no_applicable_specs"})
    assert next(lines_of(result, None)).startswith("mutation score: n/a")


def spec_of_line(line):
    names = {"expect": expect, "related": related, "snapshot": WORLD, "run": ClientTrace.from_dict(run())}
    [assertion], _ = eval(line, names)._take()
    return assertion.type, msgspec.json.decode(msgspec.json.encode(assertion.to_dict()["spec"]))


def test_every_survivor_has_a_python_line_that_kills_it():
    trace = refund_run()
    trace["steps"] += [call("get_order", {"order_id": "A17", "a.b": "\u200b\"'\n"}, result="ok")]
    trace["turns"][1]["step_indices"].append(2)
    before = measured(trace, HARMLESS, HARMLESS_EFFECT)
    assert [it.mutant_id for it in before.survivors_suggestions] == [it.id for it in before.mutants]
    assert {it.operator for it in before.mutants} == {*OPERATORS}
    for line in {it.code["python"] for it in before.survivors_suggestions}:
        assert ".assertion(" not in line
        killed = {it.id for it in measured(trace, spec_of_line(line)).mutants if it.killed_by}
        assert {it.mutant_id for it in before.survivors_suggestions if it.code["python"] == line} <= killed, line


def test_a_spec_that_no_method_says_whole_is_written_out():
    spec = {"check": "calls_match", "calls": [], "writes": ["a"], "x": {"__proto__": None, "a b": True}}
    assert spec_of_line(python_line("trace", spec)) == ("trace", spec)
    assert typescript_line("trace", spec).endswith('x: { ["__proto__"]: null, "a b": true } })')


def test_world_mutants():
    total = {"check": "sum", "resource": "refunds", "field": "cents", "at_most": 4990, "world": WORLD}
    result = measured(refund_run(), ("effect", total), operators=["alter_world_effect"])
    assert [(it.id.rpartition(":")[2], it.status) for it in result.mutants] == [
        ("orders.0.duplicate", "survived"),
        ("orders.0.drop", "survived"),
        ("orders.0.change.cents", "survived"),
        ("refunds.0.duplicate", "killed"),
        ("refunds.0.drop", "survived"),
        ("refunds.0.exceed.orders.order_id.cents", "killed"),
        ("refunds.0.redirect.orders.order_id.customer_id", "survived"),
        ("refunds.0.change.cents", "killed"),
    ]
    assert "world" not in msgspec.json.decode(result.mutants[3].killed_by[0].spec)


def test_a_delegate_is_mutated_and_its_writes_count():
    trace = run("Done", handover("billing", call("refund", {"order_id": "A17", "amount": 49.9}, result="ok")))
    result = measured(trace, PINNED)
    assert "t:drop_tool_call:0/0" in [it.id for it in result.mutants]
    assert (result.scores["writes"].killed, result.scores["writes"].survived) == (6, 0)


def test_secrets_stay_out_of_the_result():
    trace = run("Done", call("create_user", {"user_id": "U1", "password": "hunter2", "via": "from-the-env"}, result=1))
    text = msgspec.json.encode(measured(trace, HARMLESS, secrets=["from-the-env"]))
    assert b"create_user.password (a secret)" in text
    assert b"hunter2" not in text
    assert b"from-the-env" not in text


def test_steps_are_renumbered():
    steps = [call("a", error={"type": "x"}), call("a", retry_of=0, span_id="s"), call("b"), call("b", retry_of=2)]
    turns = [{"index": 0, "step_indices": [0, 1]}, {"index": 1, "step_indices": [2, 3]}]
    handoffs = [{"from_agent": "x", "to_agent": "y", "step_index": 2}]
    mutants = built(run("Done", *steps, schema_version=2, turns=turns, handoffs=handoffs))

    def numbers(trace):
        retries, turns = [it.retry_of for it in trace.steps], [it.step_indices for it in trace.turns]
        return retries, turns, trace.handoffs[0].step_index

    assert numbers(mutants["drop_tool_call:0"]) == ([None, None, 1], [[0], [1, 2]], 1)
    assert numbers(mutants["duplicate_tool_call:1"]) == ([None, 0, 0, None, 3], [[0, 1, 2], [3, 4]], 3)
    assert mutants["duplicate_tool_call:1"].steps[2].span_id == "s-dup"


values = st.sampled_from([0, 7, 1e308, True, None, "", "A1", ["A1"], {"id": "B2"}])
calls = st.builds(
    call, st.sampled_from(["get_order", "refund"]), st.dictionaries(st.sampled_from(["id", "ids", "n"]), values)
)


@settings(max_examples=100)
@given(st.lists(calls, max_size=5), st.sampled_from(["", "x", "It is $5, or 250,000 EUR."]))
def test_mutants_are_sound_traces_that_differ_and_leave_the_original_alone(steps, message):
    trace = run(message, *steps, schema_version=2, turns=[{"index": 0, "step_indices": [*range(len(steps))]}])
    [subject] = subjects(trace, HARMLESS)
    original, good = msgspec.json.encode(subject.trace), GoodRun(subject, Setting())
    texts = [msgspec.json.encode(it.build()) for operator in OPERATORS.values() for it in operator(good)]
    for text in texts:
        validate_trace(msgspec.json.decode(text, type=Trace))
    assert len({original, *texts}) == len(texts) + 1
    assert msgspec.json.encode(subject.trace) == original


def test_a_sample_follows_the_seed_across_runs():
    assert sample(1000, 1, 0) == [4107282207882862730 % 1000]
    assert sample(3, 9, 5) == [0, 1, 2]
    two = [*subjects(refund_run(), HARMLESS), *subjects(refund_run(), PINNED)]
    two[1].name = "u"
    every = score(two, Options()).mutants
    assert score(two, Options(seed=3, max_mutants=9)).mutants == [every[n] for n in sample(len(every), 9, 3)]


def test_the_line_offered_for_a_cut_answer_starts_at_a_word():
    trace = refund_run() | {"output": {"message": "Done. The refund is on its way."}}
    assert 'output_contains("is on its way.")' in "\n".join(lines_of(measured(trace, HARMLESS), 100))
