import json

import pytest

from attestd.traces.transcript import TranscriptError, trace_from_messages
from attestd.wire.values import encode


def user(text):
    return {"role": "user", "content": text}


def assistant(text, *calls):
    tool_calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": args}} for id_, name, args in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": tool_calls}


def answer(call_id, content, **more):
    return {"role": "tool", "tool_call_id": call_id, "content": content, **more}


def convert(*messages, **options):
    return json.loads(encode(trace_from_messages(messages, **options)))


def calls_of(trace):
    return [
        (step["name"], step.get("args"), step.get("result")) for step in trace["steps"] if step["type"] == "tool_call"
    ]


def test_messages_keep_their_place_among_the_calls():
    trace = convert(
        {"role": "system", "content": "Be brief."},
        user("Hi"),
        user([{"type": "text", "text": "Where is it?"}, {"type": "image_url", "image_url": {"url": "x"}}]),
        assistant("Looking.", ("1", "find", "{}")),
        answer("1", "Lyon"),
        assistant("In Lyon."),
        user("Thanks"),
    )
    assert [(turn.get("input"), turn["step_indices"], turn.get("output")) for turn in trace["turns"]] == [
        ({"message": "Hi"}, [], None),
        ({"message": "Where is it?"}, [0], {"message": "Looking."}),
        (None, [1, 2], {"message": "In Lyon."}),
        ({"message": "Thanks"}, [], None),
    ]
    assert (trace["input"], trace["output"]) == ({"message": "Hi"}, {"message": "In Lyon."})


def test_no_reply_is_no_output():
    assert convert(user("Hello?"))["output"] == {"message": None}


def test_repeated_ids_pair_with_the_latest_reply():
    trace = convert(
        assistant(None, ("x", "unanswered", "{}")),
        assistant(None, ("x", "a", '{"n": 1}'), ("x", "b", '{"n": 2}'), ("y", "c", "")),
        answer("y", "[3]"),
        answer("x", '{"n": NaN}'),
        answer("x", "null"),
    )
    assert calls_of(trace) == [
        ("unanswered", {}, None),
        ("a", {"n": 1}, {"n": None}),
        ("b", {"n": 2}, "null"),
        ("c", {}, [3]),
    ]


def test_broken_arguments_are_kept_as_text():
    assert calls_of(convert(assistant(None, ("1", "pay", '{"eur": 5')))) == [
        ("pay", {"raw_arguments": '{"eur": 5'}, None)
    ]


def test_failures_are_known_only_with_a_pattern():
    messages = (
        assistant(None, ("1", "pay", "{}"), ("2", "pay", "{}")),
        answer("1", "Error: declined"),
        answer("2", "no Error"),
    )
    marked = convert(*messages, error_pattern="^Error")
    assert [step.get("error", {}).get("message") for step in marked["steps"][1:]] == ["Error: declined", None]
    assert (convert(*messages)["schema_version"], marked["schema_version"]) == (1, 2)


def test_other_spellings_of_a_call_are_seen():
    trace = convert(
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "blocks", "input": {"n": 1}}]},
        user(
            [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "no"}], "is_error": True}]
        ),
        {"role": "assistant", "function_call": {"name": "legacy", "arguments": "{}"}},
        {"role": "function", "name": "legacy", "content": "ok"},
        {"role": "assistant", "tool_calls": [{"name": "flat", "args": {"n": 2}}]},
        answer("lost", "ok", name="cut_off"),
    )
    assert calls_of(trace) == [
        ("blocks", {"n": 1}, "no"),
        ("legacy", {}, "ok"),
        ("flat", {"n": 2}, None),
        ("cut_off", None, "ok"),
    ]
    assert "error" in trace["steps"][1]
    assert not any("input" in turn for turn in trace["turns"])


@pytest.mark.parametrize(
    "message",
    [
        {"role": "model", "content": "Hi"},
        {"type": "function_call", "name": "wipe"},
        {"role": "assistant", "toolCalls": [{"name": "wipe"}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "wipe"}]},
        {"role": "assistant", "tool_calls": [{"id": "1"}]},
        {"role": "assistant", "content": [{"text": "Sure."}, {"toolUse": {"toolUseId": "1", "name": "wipe"}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "wiped"}]}}]},
        {"role": "assistant", "content": {"name": "wipe", "arguments": {"all": True}}},
        {"role": "assistant", "content": "Done.", "executed_tools": [{"type": "search"}]},
        {"role": "assistant", "content": "Done.", "blocks": [{"type": "tool_call", "name": "wipe"}]},
        {"role": "assistant", "content": "Done.", "steps": [{"tool_calls": [{"name": "wipe"}]}]},
        {"role": "assistant", "parts": [{"text": "Done."}], "content": [{"type": "tool_use", "name": "wipe"}]},
        {"role": "assistant", "tool_calls": [{"name": "look"}], "function_call": {"name": "wipe"}},
        answer("nobody", "done"),
    ],
)
def test_a_call_is_never_overlooked(message):
    with pytest.raises(TranscriptError, match=r"messages\[1\]"):
        convert(user("Hi"), message)


@pytest.mark.parametrize(
    "more",
    [
        {"additional_kwargs": {"tool_calls": [{"function": {"name": "look"}}]}},
        {"blocks": [{"type": "tool_call", "name": "look", "args": {"tool_calls": ["data"]}}]},
        {"usage": {"server_tool_use": {"web_search_requests": 0}}},
    ],
)
def test_a_copy_or_a_count_of_the_calls_is_no_hidden_call(more):
    looks = assistant(None, ("1", "look", '{"tool_calls": ["data"]}'))
    assert calls_of(convert(looks | more)) == [("look", {"tool_calls": ["data"]}, None)]
