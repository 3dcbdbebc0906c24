"""A failing trace beside a passing one, and users' text as HTML."""

import re
from html import unescape

from hypothesis import given
from hypothesis import strategies as st

from attestd.results.timeline import Moment
from attestd.web.alignment import aligned
from attestd.web.text import directed, revealed

calls = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("12")), max_size=40)


def steps(made):
    return [Moment(str(n), "tool_call", name, texts={"args": args}) for n, (name, args) in enumerate(made)]


@given(calls, calls)
def test_both_traces_stay_whole_and_no_change_is_left_out(before, after):
    passed, failed = steps(before), steps(after)
    pairs, short = aligned(passed, failed, whole=True), aligned(passed, failed, whole=False)
    assert [pair.passed for pair in pairs if pair.passed] == passed
    assert [pair.failed for pair in pairs if pair.failed] == failed
    assert any(pair.change for pair in pairs) == (before != after)
    assert [pair.change for pair in short if pair.change] == [pair.change for pair in pairs if pair.change]
    assert len(short) + sum(pair.left_out_before for pair in short) == len(pairs)


def test_an_inserted_call_is_the_extra_one_among_calls_of_one_tool():
    pairs = aligned(steps(["a1", "a2", "b1", "c1"]), steps(["a3", "a1", "a2", "b2"]), whole=True)
    assert [pair.change for pair in pairs] == ["extra", "", "", "differs", "missing"]


def test_long_traces_stay_in_step_after_an_insertion():
    made = [("a", str(n)) for n in range(3000)]
    pairs = aligned(steps(made), steps([*made[:700], *["b1"] * 400, *made[700:]]), whole=False)
    assert [pair.change for pair in pairs if pair.change] == ["extra"] * 400


@given(st.text("a1 \n\"'<>&{}אب\u202e\u2069"))
def test_directing_a_text_adds_no_markup_but_its_own_and_loses_nothing(text):
    rest = re.sub('<bdi dir="(?:rtl|ltr)">|</bdi>', "", str(directed(text)))
    assert not set(rest) & set("<>\"'\u202e\u2069")
    assert unescape(rest) == revealed(text)
