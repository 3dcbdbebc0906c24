"""What lies beside the members that are read must not hide a call, an answer or a check."""

import json

import pytest

from attestd.traces.records import Record
from attestd.traces.runs import read_run
from tests.bulk.test_transcripts import assistant, user
from tests.support.traces import call, run

ASKED = {"messages": [user("Hi"), assistant("Hello."), user("Wipe it")]}
WIPES = assistant(None, ("1", "wipe", "{}"))
CHECKS = [{"type": "trace", "spec": {"check": "no_duplicates"}}]


def read(record):
    return read_run(Record("runs.jsonl", 1, json.dumps(record).encode()))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (ASKED | {"choices": [{"message": WIPES}]}, "`choices.message.tool_calls` is not read"),
        (ASKED | {"response": WIPES}, "put every call in `messages`"),
        (ASKED | {"output": [{"type": "function_call", "name": "wipe"}]}, "`output` is not read, but holds a tool"),
        (ASKED | {"steps": [call("wipe")]}, "`steps` is not read"),
        (ASKED | {"choices": [{"message": assistant("Wiped.")}]}, "make the reply the last of the `messages`"),
        (ASKED | {"completion": "Wiped."}, "`completion` is not read"),
        (run() | {"messages": [WIPES]}, "put every call in `steps`"),
        (run() | {"Steps": [call("wipe")]}, "`Steps` is not read"),
        ({"trace": run() | {"toolCalls": [{"name": "wipe"}]}}, "`toolCalls` is not read"),
        ({"trace": run(), "steps": [call("wipe")]}, "`steps` is not read"),
        ({"trace": run() | {"assertions": CHECKS}}, "put `assertions` beside it"),
    ],
)
def test_it_is_refused(record, message):
    with pytest.raises(ValueError, match=message):
        read(record)


@pytest.mark.parametrize(
    ("record", "more"),
    [
        (ASKED, {"expected_tool_calls": [{"name": "wipe"}], "reference": WIPES, "tools": [{"name": "wipe"}]}),
        (ASKED, {"response": "Hello.", "output": None, "completion": 0.5, "steps": 3}),
        ({"messages": [WIPES, assistant("Wiped.")]}, {"tool_calls": WIPES["tool_calls"], "output": "a summary"}),
        (run("Wiped.", call("wipe")), {"messages": [WIPES]}),
    ],
)
def test_copies_and_the_users_own_members_change_nothing(record, more):
    assert read(record | more).trace == read(record).trace
