"""A record may have members of its own. These functions keep one from hiding a call, the answer or an assertion."""

import re
from collections.abc import Container, Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec import Raw

from attestd.traces.messages import Call
from attestd.traces.messages.reader import INERT_MEMBERS
from attestd.traces.messages.unknown import possible_call
from attestd.wire.display import clip
from attestd.wire.trace import Gap, Trace, mark_incomplete, walk
from attestd.wire.values import payload, scalars

Members = dict[str, Raw]

_ABOUT_THE_RUN = ("id", "group", "label", "assertions")
_REPLIES = ("choices", "candidates", "content", "message", "response", "reply", "completion", "output")
_ON_THE_WAY_TO_WORDS = (*_REPLIES, "parts", "text")
# Each of these says that more messages are kept elsewhere: on the provider's server, or on another page.
_MORE_MESSAGES = (
    *("previous_response_id", "previous_interaction_id", "cached_content", "cachedContent"),
    *("has_more", "truncated"),
)
_OPENS_OBJECTS = re.compile(rb'\[?\s*\{\s*"').match


def assertions_key(members: Members) -> str | None:
    """The key that holds assertions, however it is spelt."""
    return next((key for key in members if _is_near_assertions(key[:100]) and _OPENS_OBJECTS(members[key])), None)


@lru_cache(maxsize=1024)
def _is_near_assertions(key: str) -> bool:
    return SequenceMatcher(None, key.strip().lower(), "assertions").ratio() >= 0.75


def note_unread_members(members: Members, read: Container[str], trace: Trace) -> None:
    """Marks the trace as incomplete if a member that is not `read` could hold a call."""
    unread = {key: payload(value) for key, value in members.items() if key not in read and key not in _ABOUT_THE_RUN}
    if name := unread and possible_call(unread, _calls(trace), {*INERT_MEMBERS, "system"}):
        place = "messages" if "messages" in read else "steps"
        remedy = f"Put its calls in `{place}`. If it holds none that were made, move it under `notes` or `expected`."
        mark_incomplete(trace, Gap(f"the record's `{clip(name, 100)}` is not read, and could hold a call", remedy))


def note_absent_messages(members: Members, trace: Trace) -> None:
    for key in filter(members.__contains__, (*_MORE_MESSAGES, "conversation")):
        value = payload(members[key])
        # A user's own record may have a `conversation` too, but OpenAI's is known by its id.
        if key == "conversation":
            value = str(value.get("id") if isinstance(value, dict) else value).startswith("conv_")
        if value:
            cause = f"the record's `{key}` says that there are more messages than it holds"
            mark_incomplete(trace, Gap(cause, "Put every message of the run in one list, without that member."))


def _calls(trace: Trace) -> Iterator[Call]:
    for node in walk(trace):
        yield from (Call(s.tool_call_id, s.name, s.args) for s in node.trace.steps or () if s.type != "llm_call")


def refuse_separate_reply(members: Members, trace: Trace) -> None:
    """In a log of requests, `messages` stops before the answer that the checks are meant for."""
    for key in filter(members.__contains__, _REPLIES):
        reply = payload(members[key])
        # After the assistant's last words, a plain text is the user's own note.
        if isinstance(reply, str) and trace.turns and trace.turns[-1].output:
            continue
        said, answer = set(scalars(payload(members["messages"]), keys=False)), payload(trace.output)["message"]
        if any(text not in said and text != answer for text in _texts(reply)):
            raise ValueError(f"`{key}` is not read; make the reply the last of the `messages`")


def _texts(reply: object) -> Iterator[str]:
    if isinstance(reply, str):
        yield from [reply] * bool(reply.strip())
    elif isinstance(reply, list):
        for item in reply:
            yield from _texts(item) if isinstance(item, dict) else ()  # a quiz has `choices` too
    elif isinstance(reply, dict):
        for key in filter(reply.__contains__, _ON_THE_WAY_TO_WORDS):
            yield from _texts(reply[key])
