"""What a reader skips must never turn into a pass."""

import json

import pytest

from attestd.review.exclusions import Exclusions
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from attestd.traces.transcript import TranscriptError, trace_from_messages
from tests.support.traces import run

WIPE = {"id": "1", "type": "function", "function": {"name": "wipe", "arguments": "{}"}}
FIND = {"id": "2", "name": "find", "args": {}}
CHECKS = [{"type": "trace", "spec": {"check": "no_duplicates"}}]


@pytest.mark.parametrize(
    "members",
    [
        {"additional_kwargs": {"tool_calls": [WIPE]}},
        {"additional_kwargs": {"function_call": WIPE["function"]}},
        {"additional_kwargs": {"tool_calls": [FIND, WIPE]}, "tool_calls": [FIND]},
        {"kwargs": {"additional_kwargs": {"tool_calls": [WIPE]}}},
        {"invalid_tool_calls": [{"name": "wipe", "args": "{"}]},
        {"tool_call": WIPE},
        {"Tool_Calls": ["wipe"]},
    ],
)
def test_calls_in_a_place_that_is_not_read_are_refused(members):
    with pytest.raises(TranscriptError, match=r"messages\[0\]: `.*` is not read"):
        trace_from_messages([{"role": "assistant", "content": "Done", **members}])


def test_a_copy_of_the_calls_is_no_obstacle():
    extras = {"additional_kwargs": {"tool_calls": [WIPE], "parallel_tool_calls": True}, "invalid_tool_calls": []}
    trace = trace_from_messages([{"role": "assistant", "tool_calls": [{"id": "1", "name": "wipe"}], **extras}])
    assert [step.name for step in trace.steps] == ["completion", "wipe"]


def read(**members):
    return read_run(Record("runs.json", 1, json.dumps({"trace": run(), **members}).encode()))


@pytest.mark.parametrize("key", ["assertion", "Assertions", "asertions", "assertions ", "asserts", "assert"])
def test_misspelt_assertions_are_not_skipped(key):
    with pytest.raises(ValueError, match="did you mean 'assertions'"):
        read(**{key: CHECKS})


def test_a_record_may_have_members_of_its_own():
    assert read(assertion_id="a", assertion_results=CHECKS, actions=CHECKS, sessions=CHECKS, cost=float("nan")).trace


@pytest.mark.parametrize(("pattern", "path"), [("caf\xe9.env", "a/cafe\u0301.env"), ("CAFE\u0301/", "caf\xe9/key")])
def test_an_exclusion_holds_however_its_accents_are_stored(pattern, path):
    assert Exclusions([pattern]).covers(path)
