"""Gemini's contents. Its REST API and JavaScript SDK spell members in camelCase, and its Python SDK does not."""

from typing import Any

from attestd.traces.messages.form import (
    BlockReader,
    Format,
    Members,
    Message,
    Response,
    first,
    list_in,
    no_call,
    object_in,
    other_members,
)
from attestd.traces.messages.unknown import snake_case
from attestd.traces.messages.usage import tokens_of
from attestd.wire.values import as_text

_CUT_OFF = ("MAX_TOKENS", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_CANDIDATE_MEMBERS = ("content", "grounding_metadata", "url_context_metadata")
_HOSTED = {
    "google_search_web": "google_search",
    "google_search_image": "google_search",
    "media_processing": "processing",
}
_RATINGS = ("citation_metadata", "logprobs_result", "safety_ratings", "prompt_feedback")


def snake_members(value: Any) -> Members:
    return {snake_case(name): member for name, member in object_in(value).items()}


def _text(message: Message, part: Members) -> str | None:
    return None if part.get("thought") else as_text(part["text"])


def _call(message: Message, part: Members) -> None:
    call = snake_members(first(part, "function_call", "tool_call"))
    hosted = str(call.get("tool_type") or "").lower()
    name = call.get("name") or _HOSTED.get(hosted, hosted)
    message.add_call(call.get("id"), name, call.get("args") or {})  # Gemini leaves empty arguments out


def _result(message: Message, part: Members) -> None:
    result = snake_members(first(part, "function_response", "tool_response"))
    response = result.get("response")
    failed = isinstance(response, dict) and bool(response.get("error"))
    message.add_result(result.get("id"), result.get("name"), response, failed)


def _code(message: Message, part: Members) -> None:
    message.add_call(None, "code_execution", part["executable_code"])


def _code_result(message: Message, part: Members) -> None:
    result = object_in(part["code_execution_result"])
    message.add_result(None, "code_execution", result, result.get("outcome") != "OUTCOME_OK")


_PARTS: dict[str, BlockReader] = {
    **dict.fromkeys(["function_call", "tool_call"], _call),
    **dict.fromkeys(["function_response", "tool_response"], _result),
    **dict.fromkeys(["inline_data", "file_data", "thought", "thought_signature", "audio_transcription"], no_call),
    "text": _text,
    "executable_code": _code,
    "code_execution_result": _code_result,
}
FORMAT = Format(roles={"model": "assistant"}, untyped_blocks=_PARTS)
"""Gemini contents

Tested on real messages.
"""


def hosted_calls(grounding: Any, url_context: Any = None) -> list[Members]:
    """The parts that would stand for the searches and fetches which a candidate shows only as metadata."""
    found, urls = snake_members(grounding), list_in(snake_members(url_context).get("url_metadata"))
    sources = {"sources": found.get("grounding_chunks")}
    calls: list[tuple[str, Members, Members]] = []
    if queries := [*list_in(found.get("web_search_queries")), *list_in(found.get("image_search_queries"))]:
        calls.append(("google_search", {"queries": queries}, sources))
    kinds = {kind for chunk in list_in(sources["sources"]) for kind, value in snake_members(chunk).items() if value}
    if found.get("retrieval_queries") or "retrieved_context" in kinds:
        calls.append(("retrieval", {"queries": found.get("retrieval_queries")}, sources))
    if "maps" in kinds:
        calls.append(("google_maps", {}, sources))
    if urls:
        calls.append(
            ("url_context", {"urls": [snake_members(url).get("retrieved_url") for url in urls]}, {"urls": urls})
        )
    parts: list[Members] = []
    for name, args, result in calls:
        parts.append({"function_call": {"name": name, "args": args}})
        parts.append({"function_response": {"name": name, "response": result}})
    return parts


def read_response(given: Members) -> Response | None:
    response = snake_members(given)
    candidates = [snake_members(candidate) for candidate in list_in(response.get("candidates"))]
    if not (candidates or response.get("prompt_feedback") or response.get("text")):
        return None
    replies = [list_in(object_in(candidate.get("content")).get("parts")) for candidate in candidates] or [[]]
    hosted = [hosted_calls(each.get("grounding_metadata"), each.get("url_context_metadata")) for each in candidates]
    history = list_in(response.get("automatic_function_calling_history"))
    parts = [part for content in history for part in list_in(object_in(content).get("parts"))]
    read = ("candidates", "usage_metadata", "automatic_function_calling_history", "function_calls", "text")
    unread = other_members(response, *read, *_RATINGS, "sdk_http_response")
    for index, candidate in enumerate(candidates):
        unread[f"candidates[{index}]"] = other_members(candidate, *_CANDIDATE_MEMBERS, *_RATINGS)
    return Response(
        [{"role": "model", "parts": replies[0] or [{"text": response.get("text") or ""}]}],
        response.get("model_version"),
        tokens_of(snake_members(response.get("usage_metadata"))),
        [{"role": "model", "parts": parts} for parts in (*hosted, *replies[1:]) if parts],
        history if any(snake_members(part).get("function_response") for part in parts) else None,
        cut_off=any(candidate.get("finish_reason") in _CUT_OFF for candidate in candidates),
        unread=unread,
    )
