"""A record's other members are the user's own business, unless leaving one unread could let a bad run pass."""

import re
from collections.abc import Container, Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec import Raw

from attestd.traces.unread import is_commentary, unread_call
from attestd.wire.display import clip
from attestd.wire.trace import Trace, walk
from attestd.wire.values import payload, scalars

Members = dict[str, Raw]

_REPLIES = ("choices", "candidates", "content", "message", "response", "reply", "completion", "output")
_ON_THE_WAY_TO_WORDS = (*_REPLIES, "parts", "text")
# A list or an object, or one written as a string.
_MAY_HOLD_CALLS = re.compile(rb'(?:"(?: |\\[nrt])*+)?[\[{]').match
_OPENS_OBJECTS = re.compile(rb'\[?\s*\{\s*"').match


def assertions_key(members: Members) -> str | None:
    """The key that holds assertions, however it is spelt."""
    return next((key for key in members if _is_near_assertions(key[:100]) and _OPENS_OBJECTS(members[key])), None)


@lru_cache(maxsize=1024)
def _is_near_assertions(key: str) -> bool:
    return SequenceMatcher(None, key.strip().lower(), "assertions").ratio() >= 0.75


def refuse_unread_calls(members: Members, read: Container[str], trace: Trace) -> None:
    others = [key for key in members if key not in read and _MAY_HOLD_CALLS(members[key]) and not is_commentary(key)]
    if not others:
        return
    calls = [(step.name, step.tool_call_id, step.args) for node in walk(trace) for step in node.trace.steps or ()]
    if path := unread_call({key: payload(members[key]) for key in others}, calls):
        advice = f"put it in `{'messages' if 'messages' in read else 'steps'}`, or if it was not made, under `expected`"
        raise ValueError(f"`{clip(path, 100)}` is not read, but holds a tool call; {advice}")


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
