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
        (ASKED | {"response": WIPES}, "put it in `messages`"),
        (ASKED | {"output": [{"type": "function_call", "name": "wipe"}]}, "`output` is not read, but holds a tool"),
        (ASKED | {"steps": [call("wipe")]}, "`steps` is not read"),
        (ASKED | {"choices": [{"message": assistant("Wiped.")}]}, "make the reply the last of the `messages`"),
        (ASKED | {"completion": "Wiped."}, "`completion` is not read"),
        (ASKED | {"content": [{"type": "tool_use", "name": "wipe"}]}, "`content` is not read"),
        (ASKED | {"any_name": {"choices": [{"message": WIPES}]}}, "`any_name.choices.message.tool_calls`"),
        (ASKED | {"steps": [{"content": [{"type": "tool-call", "toolName": "wipe"}]}]}, "`steps.content`"),
        (
            ASKED | {"history": [{"parts": [{"executable_code": {"code": "wipe()"}}]}]},
            "`history.parts.executable_code`",
        ),
        (ASKED | {"tool_calls": json.dumps(WIPES["tool_calls"])}, "`tool_calls` is not read"),
        (ASKED | {"body": json.dumps({"choices": [{"message": WIPES}]})}, "`body.choices.message.tool_calls`"),
        (ASKED | {"tools_called": ["wipe"]}, "`tools_called` is not read"),
        ({"messages": [user("Hi"), assistant("Answer:")], "response": assistant("No.")}, "`response` is not read"),
        (run() | {"messages": [WIPES]}, "put it in `steps`"),
        ({"messages": [WIPES], "choices": [{"message": assistant(None, ("2", "wipe", "{}"))}]}, "`choices.message"),
        ({"messages": [WIPES], "parts": [{"functionCall": {"name": "wipe", "args": {"all": 1}}}]}, "`parts.function"),
        (run("Wiped.", call("wipe", {"only": "tmp"})) | {"messages": [WIPES]}, "put it in `steps`"),
        ({"messages": [WIPES], "choices": [assistant(None, ("1", "wipe", '{"all":1}'))]}, "`choices.tool_calls"),
        ({"messages": [WIPES], "tool_calls": [{"name": "wipe", "parameters": {"all": 1}}]}, "`tool_calls`"),
        ({"messages": [WIPES], "intermediate_steps": [[{"tool": "wipe", "tool_input": {"a": 1}}, ""]]}, "`inter"),
        ({"messages": [WIPES], "stats": {"tool_calls": {"wipe": 2}}}, "`stats.tool_calls`"),
        (ASKED | {"llm": {"generations": [[{"message": WIPES}]]}}, "`llm.generations.message.tool_calls`"),
        (ASKED | {"http": {"body": json.dumps({"choices": [WIPES]})}}, "`http.body.choices.tool_calls`"),
        (ASKED | {"items": [{"type": "mcpCall", "id": "m", "name": "wipe"}]}, "`items`"),
        (ASKED | {"responses": [json.dumps(WIPES)]}, "`responses.tool_calls`"),
        (ASKED | {"body": f"\n {json.dumps(WIPES)}"}, "`body.tool_calls`"),
        (ASKED | {"preferences": WIPES}, "`preferences.tool_calls`"),
        (ASKED | {"target_response": WIPES}, "`target_response.tool_calls`"),
        (ASKED | {"items": [{"type": "web_search_call", "id": "ws_1"}]}, "`items`"),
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
        (ASKED, {"metrics": {"tool_calls": {"total": 1}, "tool_use": {"score": 1}}, "num_tool_calls": [1, 0]}),
        (ASKED, {"metrics": [{"id": "m", "type": "recall"}], "channel": {"type": "phone_call", "id": "CA1"}}),
        (ASKED, {"labelled_tool_calls": ["wipe"], "eval_target": WIPES, "runner": {"tool": "pytest", "args": ["-q"]}}),
        (ASKED, {"allowedToolCalls": ["wipe"], "target": WIPES, "ground_truth": WIPES, "EXPECTED": WIPES}),
        ({"messages": [WIPES]}, {"tool_calls": ["1"], "stats": {"tool_calls": {"wipe": 1, "find": 0}}}),
        ({"messages": [WIPES]}, {"tool_calls": [{"id": 17, "name": "wipe", "args": {}}]}),
        ({"messages": [WIPES]}, {"intermediate_steps": [[{"tool": "wipe", "tool_input": {}}, "ok"]]}),
        ({"messages": [WIPES]}, {"output": [{"type": "function_call", "id": "fc_9", "call_id": "1", "name": "wipe"}]}),
        ({"messages": [WIPES]}, {"parts": [{"functionCall": {"name": "wipe", "args": {}}}]}),
    ],
)
def test_copies_and_the_users_own_members_change_nothing(record, more):
    assert read(record | more).trace == read(record).trace
