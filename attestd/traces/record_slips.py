"""A record's other members are the user's own business, unless leaving one unread could let a bad run pass."""

import re
from collections.abc import Container
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec import Raw

from attestd.traces.unread import unread_call
from attestd.wire.display import clip
from attestd.wire.trace import Trace, walk
from attestd.wire.values import payload

Members = dict[str, Raw]

_REPLIES = ("choices", "candidates", "response", "completion", "output")
# Where a log keeps what happened, as against `expected_tool_calls` and the like.
_IS_PART_OF_RUN = re.compile("|".join([*_REPLIES, "messages?|steps?|(tool|function)_?calls?"]), re.IGNORECASE).fullmatch
_OPENS_OBJECTS = re.compile(rb'\[?\s*\{\s*"').match


def assertions_key(members: Members) -> str | None:
    """The key that holds assertions, however it is spelt."""
    return next((key for key in members if _is_near_assertions(key[:100]) and _OPENS_OBJECTS(members[key])), None)


@lru_cache(maxsize=1024)
def _is_near_assertions(key: str) -> bool:
    return SequenceMatcher(None, key.strip().lower(), "assertions").ratio() >= 0.75


def refuse_unread_calls(members: Members, read: Container[str], trace: Trace) -> None:
    unread = {key: payload(value) for key, value in members.items() if key not in read and _IS_PART_OF_RUN(key)}
    if unread and (path := unread_call(unread, [step.name for node in walk(trace) for step in node.trace.steps or ()])):
        home = "messages" if "messages" in read else "steps"
        raise ValueError(f"`{clip(path, 100)}` is not read, but holds a tool call; put every call in `{home}`")


def refuse_separate_reply(members: Members, trace: Trace) -> None:
    """In a log of requests, `messages` stops before the answer that the checks are meant for."""
    if trace.turns and trace.turns[-1].output:
        return
    for key in filter(members.__contains__, _REPLIES):
        reply = payload(members[key])
        if reply and isinstance(reply, str | list | dict) and reply != payload(trace.output)["message"]:
            raise ValueError(f"`{key}` is not read; make the reply the last of the `messages`")
