"""Checks against slow and obvious versions of their rules."""

import operator
import re
from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from attestd.checks.subsets import SubsetIndex
from attestd.checks.tokens import TokenSearch
from tests.support.engine import batch_params, request_line
from tests.support.traces import call, run

names = st.sampled_from("abc")
values = st.recursive(
    st.sampled_from([0, 1, True, "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=3,
)
arguments = st.dictionaries(st.sampled_from("xy"), st.sampled_from([0, 1]) | values)
calls = st.lists(st.tuples(st.sampled_from("ab"), st.none() | arguments), max_size=5)


def fits(wanted, actual, exact):
    if isinstance(wanted, dict) and isinstance(actual, dict):
        same_keys = wanted.keys() == actual.keys() if exact else wanted.keys() <= actual.keys()
        return same_keys and all(fits(wanted[key], actual[key], exact) for key in wanted)
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(fits(*pair, exact) for pair in zip(wanted, actual, strict=True))
    return type(wanted) is type(actual) and wanted == actual


@settings(max_examples=400)
@given(calls, st.data(), st.booleans(), st.booleans())
def test_calls_match_agrees_with_brute_force(shared_engine, made, data, exact, ordered):
    # Mostly loosened copies of the real calls, so that matches are common and contested.
    loosened = [
        (tool, data.draw(st.sampled_from([None, args, dict(list((args or {}).items())[:1])]) | arguments))
        for tool, args in made
    ]
    wanted = data.draw(st.just(loosened) | st.permutations(loosened) | calls)

    def pairs_up(unrecorded_fits):
        return len(wanted) == len(made) and any(
            all(
                tool == name and (args is None or (unrecorded_fits if real is None else fits(args, real, exact)))
                for (tool, args), (name, real) in zip(wanted, order, strict=True)
            )
            for order in ([made] if ordered else permutations(made))
        )

    spec = {
        "check": "calls_match",
        "calls": [{"tool": tool, "args": args} for tool, args in wanted],
        "among": ["a", "b"],
        "args_match": "exact" if exact else "partial",
        "ordered": ordered,
    }
    expected = "pass" if pairs_up(False) else "missing_evidence" if pairs_up(True) else "hard_fail"
    assert shared_engine.outcomes(run("ok", *(call(*entry) for entry in made)), ("trace", spec)) == [expected]


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(names, min_size=1, max_size=4).flatmap(lambda b: st.integers(1, 3).map(lambda n: b * n)), max_size=3
    ),
    st.integers(1, 4),
    st.integers(2, 3),
)
def test_cycle_agrees_with_brute_force(shared_engine, stretches, period, repeats):
    called = [name for stretch in stretches for name in stretch]
    blocks = [(start, called[start : start + period]) for start in range(len(called) - period + 1)]
    cycles = any(
        called[start : start + period * repeats] == block * repeats and "".join(block) not in "".join(block * 2)[1:-1]
        for start, block in blocks
    )
    spec = {"check": "cycle", "period": period, "min_repeats": repeats}
    assert shared_engine.outcomes(run("ok", *map(call, called)), ("trace", spec)) == ["hard_fail" if cycles else "pass"]


@given(st.lists(names, max_size=7), st.lists(names, min_size=1, max_size=3))
def test_order_checks_agree_with_string_search(shared_engine, called, tools):
    remaining = iter(called)
    expected = [all(tool in remaining for tool in tools), "".join(tools) in "".join(called)]
    checks = [("trace", {"check": check, "tools": tools}) for check in ("contains_in_order", "exact_order")]
    assert [found == "pass" for found in shared_engine.outcomes(run("ok", *map(call, called)), *checks)] == expected


@settings(max_examples=500)
@given(st.lists(st.text("a1.- ", min_size=1, max_size=4), max_size=4), st.lists(st.text("a1.- ", max_size=10)))
def test_token_search_agrees_with_splitting(sought, texts):
    def split(text):
        return "|" + "|".join(re.findall(r"\w+(?:[-.]\w+)*|.", text)) + "|"

    whole = {value for value in sought if value.strip() and any(split(value) in split(text) for text in texts)}
    assert TokenSearch(sought).find(texts) == whole


@settings(max_examples=300)
@given(
    st.sampled_from(["eq", "ne", "lt", "lte", "gt", "gte"]),
    st.sampled_from([0, 1, 2, "a", "b"]),
    st.lists(st.sampled_from([0, 1, 2, "a", "b", None, []]), max_size=4),
)
def test_a_clause_holds_for_every_item_of_a_result(shared_engine, op, value, items):
    compare = getattr(operator, op.replace("te", "e"))
    truths = [
        (op in ("eq", "ne") or type(item) is type(value)) and compare(value, item) for item in items if item is not None
    ]
    expected = "hard_fail" if not all(truths) else "missing_evidence" if None in items else "pass"
    trace = run("ok", call("look", {}) | {"result": {"items": items}}, call("act", {"x": value}))
    clause = {"arg": "x", "op": op, "result": "items[*]"}
    spec = {"check": "precondition", "tool": "act", "source": ["look"], "require": [clause]}
    assert shared_engine.outcomes(trace, ("trace", spec)) == [expected]


def test_a_number_past_any_decimal_is_a_bad_trace(shared_engine):
    spec = {"check": "arg_predicate", "tool": "pay", "arg": "eur", "op": "lt", "value": 5}
    line = request_line("evaluate_batch", batch_params(run("ok", call("pay", {"eur": "HUGE"})), ("trace", spec)))
    assert shared_engine.exchange(line.replace(b'"HUGE"', b"1e" + b"9" * 30))["error"]["code"] == 1001


small_maps = st.dictionaries(st.sampled_from([None, "a", "b", ("a", 0)]), st.sampled_from([None, 0, 1]))


@given(st.lists(small_maps, max_size=8), small_maps)
def test_the_subset_index_agrees_with_trying_each(maps, whole):
    parts = [position for position, members in enumerate(maps) if members.items() <= whole.items()]
    assert sorted(SubsetIndex(maps).within(whole)) == parts
