"""Says how a request differs from the nearest recording, as a diff that a person can read."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

from attestd.traffic.fixture import Fixture, sorted_json
from attestd.traffic.matching import Player, Shape, Shaper
from attestd.traffic.redaction import Redactor
from attestd.wire.display import clip, key_path, printable

_MOST_CHANGES = 8
_WIDTH = 160
_ABSENT: Any = object()
# In the order in which a change is named.
_TOPICS = {
    "system prompt": ("system", "instructions", "systemInstruction"),
    "messages": ("messages", "input", "contents"),
    "tools": ("tools",),
}


def explain_miss(player: Player, sent: Shape) -> tuple[str, list[str]]:
    """What happened, as a clause, and the lines of a diff."""
    same = [position for position, shape in enumerate(player.shapes) if shape.key == sent.key]
    if any(position in player.unused for position in same):
        return "messages changed: an email address or a UUID is not the one that the recording has in its place", []
    if same:
        return "the agent made an extra identical call; each recording answers once", []
    if not player.unused:
        return f"the agent made more model calls than the {len(player.recordings)} recorded", []
    texts = _texts(sent)
    position = min(
        player.unused,
        key=lambda each: (player.shapes[each].route.api != sent.route.api, len(texts ^ _texts(player.shapes[each]))),
    )
    nearest = player.shapes[position]
    if nearest.route[:2] != sent.route[:2] or (sent.route.api == "other" and nearest.route != sent.route):
        return f"request to {_address(sent)} but the next recording is {_address(nearest)}", []
    lines = diff(nearest, sent)
    if not lines:
        return "messages changed: its ids refer to each other differently", []
    return f"{_topic(nearest, sent)} changed", [f"--- recording {position}", "+++ this request", *lines]


def changed_requests(old: Fixture, new: Fixture) -> list[str]:
    """The lines of a diff between two recordings' requests. Each change is shown where it first comes up."""
    shape = Shaper(Redactor().value).shape
    before, after = ([shape(each.method, each.path, each.request) for each in side.exchanges] for side in (old, new))
    lines: list[str] = []
    shown: set[tuple[str, ...]] = set()
    for position, (was, now) in enumerate(zip_longest(before, after)):
        if was is None or now is None:
            lines.append(f"exchange {position}: {'added' if now else 'removed'}")
        elif was.key != now.key and (changes := tuple(diff(was, now))) not in shown:
            lines += [f"exchange {position}: {_topic(was, now)} changed", *changes]
            shown.add(changes)
    return lines


def diff(old: Shape, new: Shape) -> list[str]:
    changes = list(islice(_changes(_plain(old), _plain(new), ()), _MOST_CHANGES + 1))
    lines = [printable(line) for change in changes[:_MOST_CHANGES] for line in change]
    return lines + ["and more"] * (len(changes) > _MOST_CHANGES)


def _plain(shape: Shape) -> dict[str, Any]:
    return shape.plain() | ({"(path)": shape.route.target} if shape.route.target else {})


def _address(shape: Shape) -> str:
    return printable(clip(" ".join(filter(None, shape.route)), _WIDTH))


def _texts(shape: Shape) -> set[bytes]:
    members = shape.members.values()
    return {part.shape for member in members for part in (member if isinstance(member, list) else [member])}


def _topic(old_shape: Shape, new_shape: Shape) -> str:
    old, new = old_shape.plain(), new_shape.plain()
    changed = {name for name in old | new if old.get(name, _ABSENT) != new.get(name, _ABSENT)}
    if _instructions(old) != _instructions(new):
        return "system prompt"
    topics = (topic for topic, names in _TOPICS.items() if changed.intersection(names))
    return next(topics, "params" if changed - {"model"} else "model")


def _instructions(request: dict[str, Any]) -> list[Any]:
    messages = request["messages"] if isinstance(request.get("messages"), list) else []
    return [each for each in messages if isinstance(each, dict) and each.get("role") in ("system", "developer")]


def _changes(old: Any, new: Any, keys: tuple[str | int, ...]) -> Iterator[list[str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name, _ABSENT), new.get(name, _ABSENT), (*keys, name))
    elif isinstance(old, list) and isinstance(new, list):
        matcher = SequenceMatcher(None, [*map(sorted_json, old)], [*map(sorted_json, new)])
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            pairs = zip_longest(old[start:end], new[new_start:new_end], fillvalue=_ABSENT) if tag != "equal" else ()
            for index, (before, after) in enumerate(pairs, new_start):
                yield from _changes(before, after, (*keys, index))
    elif old != new or type(old) is not type(new):
        texts = {sign: json.dumps(v, ensure_ascii=False) for sign, v in (("-", old), ("+", new)) if v is not _ABSENT}
        # A long text is shown from just before its first difference.
        letters = enumerate(zip(texts.get("-", ""), texts.get("+", ""), strict=False))
        skipped = max(next((index for index, (a, b) in letters if a != b), 0) - _WIDTH // 3, 0)
        shown = [f"{sign} {'...' * bool(skipped)}{clip(text[skipped:], _WIDTH)}" for sign, text in texts.items()]
        yield [f"@ {clip(key_path(keys), _WIDTH)}", *shown]
