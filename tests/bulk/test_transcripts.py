import json
import re
from contextlib import suppress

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
        ("a", {"n": 1}, {"n": {"$nonfinite": "NaN"}}),
        ("b", {"n": 2}, "null"),
        ("c", {}, [3]),
    ]


def test_broken_arguments_are_kept_as_text():
    assert calls_of(convert(assistant(None, ("1", "pay", '{"eur": 5')))) == [
        ("pay", {"raw_arguments": '{"eur": 5'}, None)
    ]


@pytest.mark.parametrize(
    ("content", "more", "by_default", "by_pattern"),
    [
        ("Error: declined", {}, True, False),
        ("Error executing tool 'pay' with kwargs {} with error:\n no", {}, True, False),
        ("ValueError('no such card')", {}, True, False),
        ("httpx.ConnectError: refused", {}, True, False),
        ("Traceback (most recent call last):", {}, True, False),
        ("An error occurred while running the tool.", {}, True, False),
        ("Encountered error: no", {}, True, False),
        ("I encountered an error while trying to use the tool.", {}, True, False),
        ("No such card\n\nFix the errors and try again.", {}, True, False),
        ("DENIED by the bank", {}, False, True),
        ('{"error": "declined"}', {}, True, True),
        ("{'error': {'code': 5}}", {}, True, True),
        ("no", {"is_error": True}, True, True),
        ("no", {"status": "error"}, True, True),
        ("no", {"error": True}, True, True),
        ('{"error": null, "ok": {"error": "old"}}', {}, False, False),
        ("Error rate: 0.2%", {}, False, False),
        ("Errors: 0", {}, False, False),
        ("no Error", {"error": False}, False, False),
    ],
)
def test_a_transcript_knows_its_failures(content, more, by_default, by_pattern):
    messages = (assistant(None, ("1", "pay", "{}")), answer("1", content, **more))
    traces = [convert(*messages), convert(*messages, error_pattern="^DENIED")]
    assert ["error" in trace["steps"][1] for trace in traces] == [by_default, by_pattern]
    assert [trace["schema_version"] for trace in traces] == [2, 2]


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


WIPE = {"id": "1", "type": "function", "function": {"name": "wipe", "arguments": "{}"}}
FIND = {"id": "2", "name": "find", "args": {}}


def says(content="Done.", **members):
    return {"role": "assistant", "content": content, **members}


def gaps_of(trace):
    return [gap["cause"] for gap in trace.get("metadata", {}).get("recording_gaps", [])]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"role": "robot", "content": "Hi"}, "'robot'"),
        ({"type": "gemini", "id": "m1", "toolCalls": [FIND]}, "'gemini'"),
        ({"type": "bot", "id": "m1", "content": "", "tool_calls": [FIND]}, "'bot'"),
        ({"type": "item_reference", "id": "fc_1"}, "item_reference"),
        ({"type": "compaction", "encrypted_content": "x"}, "summary"),
        ({"kind": "response", "parts": [{"tool_name": "wipe", "args": "{}"}]}, "part_kind"),
        (says(toolCalls=[{"name": "wipe"}]), ".toolCalls"),
        (says(actions=[{"tool": "wipe", "args": {}}]), ".actions"),
        (says(action="wipe --all"), ".action"),
        (says(tool="wipe", args="all"), "itself"),
        (says(executed_tools=[{"type": "search"}]), ".executed_tools"),
        (says(steps=[{"tool_calls": [{"name": "wipe"}]}]), ".steps"),
        (says(additional_kwargs={"tool_calls": [WIPE]}), ".additional_kwargs"),
        (says(additional_kwargs={"function_call": WIPE["function"]}), ".additional_kwargs"),
        (says(additional_kwargs={"tool_calls": [FIND, WIPE]}, tool_calls=[FIND]), ".additional_kwargs"),
        (says(additional_kwargs={"tool_calls": [FIND, FIND]}, tool_calls=[FIND]), ".additional_kwargs"),
        (says(invalid_tool_calls=[{"name": "wipe", "args": "{"}]), ".invalid_tool_calls"),
        (says(Tool_Calls=["wipe"]), ".Tool_Calls"),
        (says(truncated=True), "truncated"),
        (says(type="reasoning", steps=[WIPE]), ".steps"),
        (says([{"type": "tool_use", "name": "wipe"}], parts=[{"text": "Done."}]), ".content"),
        (says([{"type": "toolCall", "toolName": "wipe"}]), "'toolCall'"),
        (says([{"type": "novelty"}]), "'novelty'"),
        (says([{"type": "text", "text": "Done.", "tool_calls": [WIPE]}]), "content[0].tool_calls"),
        (says([{"text": "Sure."}, {"toolRun": {"toolUseId": "1", "name": "wipe"}}]), "'toolRun'"),
        (says([{"text": "Sure.", "toolRun": {"name": "wipe", "input": {}}}]), "tool_run"),
        (user([{"toolResult": {"toolUseId": "1", "content": [{"text": "wiped"}]}}]), "'1'"),
        (says({"name": "wipe", "arguments": {"all": True}}), "'name'"),
        (says('<tool_call>{"name": "wipe", "argu'), "as text"),
        (says("<function=wipe><parameter=all>1</function>"), "as text"),
        (says('<think><tool_call>{"name": "wipe"}</tool_call></think>Done.'), "as text"),
        (says('[TOOL_CALLS] [{"name": "wipe"}]'), "as text"),
        (says('{"name": "wipe", "parameters": {}}'), "as text"),
        (says("Thought: do it\nAction: wipe\nAction Input: {}"), "as text"),
        (says("I will now... [truncated]"), "truncated"),
        (answer("nobody", "done"), "'nobody'"),
    ],
)
def test_a_part_that_is_not_read_is_a_gap_that_names_it(message, named):
    trace = convert(user("Hi"), message)
    assert trace["metadata"]["tool_calls_recorded"] is False
    assert named in gaps_of(trace)[0]


@pytest.mark.parametrize(
    "message",
    [{"type": "function_call"}, says(tool_calls=[{"id": "1"}]), says(tool_calls="wipe"), says([7]), "Hello"],
)
def test_a_malformed_message_is_refused(message):
    with pytest.raises(TranscriptError, match=r"messages\[1\]"):
        convert(user("Hi"), message)


def test_messages_of_no_known_format_are_refused():
    with pytest.raises(TranscriptError, match="no message is in a known format"):
        convert({"type": "person", "id": "m0", "content": "Hi"})


def test_an_unknown_message_may_have_been_the_answer_or_the_users_last_word():
    trace = convert(user("Yes"), says(), {"type": "person", "content": "No!"})
    assert trace["output"] == trace["turns"][-1]["input"] == trace["turns"][-1]["output"] == {"message": None}


@pytest.mark.parametrize(
    "more",
    [
        {"additional_kwargs": {"tool_calls": [{"function": {"name": "look"}}], "parallel_tool_calls": True}},
        {"blocks": [{"type": "tool_call", "name": "look", "args": {"tool_calls": ["data"]}}]},
        {"function_call": {"name": "look", "arguments": '{"tool_calls": ["data"]}'}},
        {"content": '<tool_call>{"name": "look", "arguments": {"tool_calls": ["data"]}}</tool_call>'},
        {"usage": {"server_tool_use": {"web_search_requests": 0}}, "invalid_tool_calls": []},
        {"config": {"tool_use": {"mode": "auto"}}, "tags": ["a"], "annotations": [{"type": "url_citation"}]},
    ],
)
def test_a_copy_of_a_call_or_a_harmless_member_changes_nothing(more):
    trace = convert(assistant(None, ("1", "look", '{"tool_calls": ["data"]}')) | more)
    assert (calls_of(trace), gaps_of(trace)) == ([("look", {"tool_calls": ["data"]}, None)], [])


def test_a_truncated_answer_is_not_recorded():
    assert convert(says("Hello"), says("Your password is... [truncated]"))["output"] == {"message": None}


def test_a_messages_own_id_is_not_taken_for_its_calls():
    trace = convert(assistant(None, ("1", "find", "{}")), {"role": "tool", "id": "m2", "name": "find", "content": "x"})
    assert calls_of(trace) == [("find", {}, "x")]


def test_calls_in_exact_tags_are_read():
    trace = convert(
        says('Looking. <tool_call>\n{"name": "find", "arguments": {"n": 1}}\n</tool_call>'),
        user("<tool_response>\n{'eur': 5}\n</tool_response>"),
        says('<function=pay>{"eur": 5}</function>'),
    )
    assert calls_of(trace) == [("find", {"n": 1}, {"eur": 5}), ("pay", {"eur": 5}, None)]
    assert (trace["output"], gaps_of(trace), "input" in trace) == ({"message": "Looking."}, [], False)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("<think>Refund?</think>\n\nNo.", "No."),
        ("Refund?</think>No.", "No."),
        ("N<thinking>Refund?</thinking>o.", "No."),
        ("<think>Refund? Perhaps", None),
        ("Write <think> first.", "Write <think> first."),
        ([{"type": "thinking", "thinking": "Refund?"}, {"type": "text", "text": "No."}], "No."),
        ([{"type": "text", "text": "It is "}, {"type": "text", "text": "blue", "citations": [{}]}], "It is blue"),
    ],
)
def test_the_answer_is_what_the_user_would_see(content, said):
    trace = convert(says(content))
    assert (trace["output"]["message"], gaps_of(trace)) == (said, [])


def test_calls_share_a_reply_id_until_the_model_gets_a_result():
    def item(call_id):
        return {"type": "function_call", "call_id": call_id, "name": call_id, "arguments": "{}"}

    search = {"type": "web_search_call", "id": "s", "status": "completed"}
    trace = convert(
        *(search, item("a"), item("b"), {"type": "function_call_output", "call_id": "a", "output": ""}),
        *(assistant(None, ("c", "c", "{}")), answer("c", "")),
        *(assistant(None, ("d", "d", "{}")), assistant(None, ("e", "e", "{}"))),
    )
    hosted, a, b, c, d, e = [step.get("reply_id") for step in trace["steps"] if step["type"] == "tool_call"]
    assert (hosted, c) == (None, None)
    assert None is not a == b != d == e is not None


def test_a_simulated_users_calls_are_not_the_agents():
    trace = convert(
        user(None) | {"tool_calls": [{"id": "1", "name": "open_app", "arguments": {}}]},
        answer("1", "opened", name="open_app"),
        assistant(None, ("1", "find", "{}")),
        answer("1", "found"),
    )
    assert (calls_of(trace), gaps_of(trace)) == ([("find", {}, "found")], [])


@pytest.mark.parametrize("approved", [True, False])
def test_a_request_for_approval_is_one_call(approved):
    wipe = {"name": "wipe", "arguments": "{}", "server_label": "disk"}
    ran = {"type": "mcp_call", "id": "m", "approval_request_id": "r", "output": "wiped", **wipe}
    trace = convert(
        {"type": "mcp_approval_request", "id": "r", **wipe},
        {"type": "mcp_approval_response", "approval_request_id": "r", "approve": approved},
        *[ran] * approved,
    )
    assert calls_of(trace) == [("wipe", {}, "wiped" if approved else "not approved")]
    assert ("error" in trace["steps"][-1], gaps_of(trace)) == (not approved, [])


def test_renaming_any_part_of_a_call_never_hides_it():
    """Whichever key or type a format comes to spell differently, the call is read, or its loss is known."""
    messages = [
        says(None, tool_calls=[WIPE]),
        says([{"type": "tool_use", "id": "1", "name": "wipe", "input": {}}]),
        {"role": "model", "parts": [{"functionCall": {"name": "wipe", "args": {}}}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "wipe", "arguments": {}}]},
        {"type": "function_call", "call_id": "1", "name": "wipe", "arguments": "{}"},
    ]
    for text in map(json.dumps, messages):
        for word in re.finditer(r'"(?!wipe)\w+"', text):
            renamed = json.loads(f'{text[: word.start()]}"other"{text[word.end() :]}')
            with suppress(TranscriptError):
                trace = convert(user("Hi"), renamed)
                assert gaps_of(trace) or calls_of(trace)[0][0] == "wipe", renamed
