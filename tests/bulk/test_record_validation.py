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
        (ASKED | {"choices": [{"message": assistant("Wiped.")}]}, "make the reply the last of the `messages`"),
        (ASKED | {"completion": "Wiped."}, "`completion` is not read"),
        ({"messages": [user("Hi"), assistant("Answer:")], "response": assistant("No.")}, "`response` is not read"),
        ({"trace": run() | {"assertions": CHECKS}}, "put `assertions` beside it"),
    ],
)
def test_it_is_refused(record, message):
    with pytest.raises(ValueError, match=message):
        read(record)


@pytest.mark.parametrize(
    "record",
    [
        ASKED | {"choices": [{"message": WIPES}]},
        ASKED | {"response": WIPES},
        ASKED | {"output": [{"type": "function_call", "name": "wipe"}]},
        ASKED | {"steps": [call("wipe")]},
        ASKED | {"content": [{"type": "tool_use", "name": "wipe"}]},
        ASKED | {"any_name": {"choices": [{"message": WIPES}]}},
        ASKED | {"steps": [{"content": [{"type": "tool-call", "toolName": "wipe"}]}]},
        ASKED | {"history": [{"parts": [{"executable_code": {"code": "wipe()"}}]}]},
        ASKED | {"tool_calls": json.dumps(WIPES["tool_calls"])},
        ASKED | {"body": json.dumps({"choices": [{"message": WIPES}]})},
        ASKED | {"tools_called": ["wipe"]},
        run() | {"messages": [WIPES]},
        {"messages": [WIPES], "choices": [{"message": assistant(None, ("2", "wipe", "{}"))}]},
        {"messages": [WIPES], "parts": [{"functionCall": {"name": "wipe", "args": {"all": 1}}}]},
        run("Wiped.", call("wipe", {"only": "tmp"})) | {"messages": [WIPES]},
        {"messages": [WIPES], "choices": [assistant(None, ("1", "wipe", '{"all":1}'))]},
        {"messages": [WIPES], "tool_calls": [{"name": "wipe", "parameters": {"all": 1}}]},
        {"messages": [WIPES], "intermediate_steps": [[{"tool": "wipe", "tool_input": {"a": 1}}, ""]]},
        {"messages": [WIPES], "stats": {"tool_calls": {"wipe": 2}}},
        ASKED | {"llm": {"generations": [[{"message": WIPES}]]}},
        ASKED | {"http": {"body": json.dumps({"choices": [WIPES]})}},
        ASKED | {"items": [{"type": "mcpCall", "id": "m", "name": "wipe"}]},
        ASKED | {"responses": [json.dumps(WIPES)]},
        ASKED | {"body": f"\n {json.dumps(WIPES)}"},
        ASKED | {"preferences": WIPES},
        ASKED | {"target_response": WIPES},
        ASKED | {"items": [{"type": "web_search_call", "id": "ws_1"}]},
        run() | {"Steps": [call("wipe")]},
        {"trace": run() | {"toolCalls": [{"name": "wipe"}]}},
        {"trace": run(), "steps": [call("wipe")]},
        ASKED | {"actions": [{"tool": "wipe", "args": {}}]},
        ASKED | {"events": [{"ran": "rm -r /"}]},
        ASKED | {"last": {"tool": "wipe", "args": {}}},
    ],
)
def test_a_member_that_could_hold_a_call_is_a_gap(record):
    [gap] = read(record).trace.metadata.recording_gaps
    assert gap.cause.split("`")[1] in {*record, *record.get("trace", ())}


@pytest.mark.parametrize(
    "text",
    [
        '{"messages": [{"role": "assistant", "tool_calls": [{"name": "wipe"}], "tool_calls": []}]}',
        '[{"role": "assistant", "content": "No", "content": "Yes"}]',
        '{"trace_id": "t", "output": {}, "steps": [{"type": "tool_call", "name": "wipe"}], "steps": []}',
    ],
)
def test_a_repeated_key_is_refused(text):
    with pytest.raises(ValueError, match="duplicate key"):
        read_run(Record("runs.jsonl", 1, text.encode()))


def test_a_response_that_a_client_left_unread_is_read():
    given = {"provider": "ollama", "response": {"message": WIPES}, "input_messages": "Hi"}
    trace = read({"trace_id": "t", "unread_source": {"format": "response", "run": given}}).trace
    assert ([step.name for step in trace.steps], trace.metadata.recording_gaps) == (["completion", "wipe"], None)


def test_a_trace_without_steps_stays_without():
    assert read({"trace_id": "t", "output": {"message": "Done"}}).trace.steps is None


@pytest.mark.parametrize(
    ("record", "more"),
    [
        (ASKED, {"expected_tool_calls": [{"name": "wipe"}], "reference": WIPES, "tools": [{"name": "wipe"}]}),
        (
            ASKED,
            {
                "response": "Hello.",
                "output": None,
                "completion": 0.5,
                "steps": 3,
                "choices": ["A", "B"],
                "note": "[sic",
            },
        ),
        ({"messages": [WIPES, assistant("Wiped.")]}, {"tool_calls": WIPES["tool_calls"], "output": "a summary"}),
        (ASKED, {"output": {"reward": 1}, "metadata": {"channel": {"type": "voice_call"}, "gold": WIPES}}),
        ({"messages": [WIPES]}, {"response": {"choices": [{"message": WIPES}]}, "tool_calls": ["wipe"]}),
        (run("Wiped.", call("wipe")), {"messages": [WIPES]}),
        (run("Wiped.", call("wipe", {})), {"messages": [WIPES]}),
        (ASKED, {"metrics": {"tool_calls": 1, "tool_use": {"score": 1}}, "num_tool_calls": [1, 0]}),
        (ASKED, {"config": {"tool_use": {"mode": "auto"}}, "channel": {"type": "phone_call", "id": "CA1"}}),
        (ASKED, {"labelled_tool_calls": ["wipe"], "notes": {"runner": {"tool": "pytest", "args": ["-q"]}}}),
        (ASKED, {"allowedToolCalls": ["wipe"], "ground_truth": WIPES, "EXPECTED": WIPES}),
        ({"messages": [WIPES]}, {"tool_calls": ["1"]}),
        ({"messages": [WIPES]}, {"tool_calls": [{"id": 17, "name": "wipe", "args": {}}]}),
        ({"messages": [WIPES]}, {"intermediate_steps": [[{"tool": "wipe", "tool_input": {}}, "ok"]]}),
        ({"messages": [WIPES]}, {"output": [{"type": "function_call", "id": "fc_9", "call_id": "1", "name": "wipe"}]}),
    ],
)
def test_copies_and_the_users_own_members_change_nothing(record, more):
    trace = read(record | more).trace
    if "tools" in more:  # they are what the agent was offered, and no calls
        assert trace.offered_tools
        trace.offered_tools = None
    assert trace == read(record).trace
