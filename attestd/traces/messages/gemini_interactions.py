"""The steps of Gemini's Interactions API. A few have the same type, and the same shape, as OpenAI's items."""

from attestd.traces.messages.form import (
    CUT_OFF,
    ChatReader,
    Format,
    Members,
    Message,
    Response,
    list_in,
    no_call,
    object_in,
    other_members,
)
from attestd.traces.messages.usage import tokens_of

_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_HOSTED = ("code_execution", "google_maps", "google_search", "processing", "retrieval", "url_context")
_ANSWERED = (*_HOSTED, "function", "file_search", "tool_search", "mcp_server_tool")


def _call(message: Message, step: Members) -> None:
    name = step.get("name") if step["type"] == "mcp_server_tool_call" else step["type"].removesuffix("_call")
    message.add_call(step.get("id"), name, step.get("arguments"))


def _result(message: Message, step: Members) -> None:
    message.add_result(step.get("call_id"), step.get("name"), step.get("result"), bool(step.get("is_error")))


def _convert(given: Members, read: ChatReader) -> list[Message] | None:
    role = _ROLES.get(str(given.get("type")))
    if role is None:
        return None
    message = read(other_members(given, "added_tools", "removed_tools", "error") | {"role": role})
    message.gaps += [CUT_OFF] * bool(given.get("error"))
    return [message]


FORMAT = Format(
    items={
        **{f"{tool}_call": _call for tool in (*_HOSTED, "mcp_server_tool")},
        **{f"{tool}_result": _result for tool in _ANSWERED},
        "thought": no_call,
    },
    convert=_convert,
    marks=("type",),
)
"""Gemini Interactions

Tested on real messages, and on every type of step in Google's SDK.
"""


def read_response(response: Members) -> Response | None:
    if not isinstance(response.get("steps"), list):
        return None
    steps = list_in(response["steps"])
    # An interaction that is fetched again also has the steps that were sent for it.
    sent = [n for n, step in enumerate(steps, 1) if object_in(step).get("type") in ("user_input", "function_result")]
    start = max(sent, default=0)
    settings = ("input", "agent_config", "generation_config", "safety_settings", "environment", "sdk_http_response")
    outputs = ("output_text", "output_image", "output_audio", "output_video")
    return Response(
        steps[start:],
        response.get("model"),
        tokens_of(response.get("usage")),
        history=steps[:start] or None,
        cut_off=response.get("status") not in (None, "completed", "requires_action"),
        server_state="previous_interaction_id" if response.get("previous_interaction_id") else None,
        unread=other_members(response, "steps", *settings, *outputs),
    )
