"""Puts marks in place of the arguments that another good run would give differently, and of secrets.

The same value can be either kind. A UUID that the user or a look-up gave names a record, and stays. One that nothing
gave was made up for this run. So the run is read in order, and each call is judged by what had been seen before it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from attestd.checks.argument_kinds import is_always_new, is_choice, is_free_text, is_id, last_word, vocabulary, words_of
from attestd.checks.call_patterns import ANY, tokens_in
from attestd.checks.conversation import Message
from attestd.checks.timeline import Timeline
from attestd.checks.writes import Effects, makes_something_new, tool_words
from attestd.secret_names import is_secret
from attestd.traffic.placeholders import volatile_values
from attestd.traffic.redaction import REDACTED, Redactor
from attestd.traffic.rewriting import edited
from attestd.wire.values import FLOATS, payload, scalars

# In `add_task` and `add_to_cart`, a title says which thing is meant. In `add_event` and `book_meeting` the time does.
_TITLED = vocabulary("appointment email event issue meeting message note ticket")
# An agent often has these ids from its instructions, which a trace may lack.
_OWNERS = vocabulary("account client customer member org organization owner project team tenant user workspace")
_CLOCKS = vocabulary("clock date datetime now time timestamp")
_DOCUMENTS = (".md", ".rst", ".txt")
# Instructions quote the few words that an argument may have, and users the words that they dictate.
_QUOTED = re.compile(r"""['"`\u2018\u201c](\w[\w -]{0,30})(?=['"`\u2019\u201d])""").findall
_LOOKS_RANDOM = re.compile(r"(?:[A-Za-z]+[-_])?(?=.*\d)(?=.*[A-Za-z])(?:[0-9a-f-]{8,}|[0-9A-Za-z]{16,})").fullmatch
# People ask for whole minutes, or for the end of one.
_IS_CHOSEN_TIME = re.compile(r".{16}(?::00(?:\.0+)?|:59(?:\.9+)?)?(?:Z|[+-].*)?").fullmatch
# A clock seldom shows a quarter of an hour exactly.
_IS_ROUND_TIME = re.compile(r"[\d-]{10}[T ]\d\d:(?:00|15|30|45)(?::00(?:\.0+)?)?(?:Z|[+-].*)?").fullmatch
_ROUND_SECONDS = 900
_PATH_PARTS = re.compile(r"(?<=/)[\w-]++(?=/)").finditer
_IS_CARD = re.compile(r"(?:\d[ -]?){12,18}\d").fullmatch


class Marker:
    def __init__(self, run: Timeline, effects: Effects, unknown: Collection[str]) -> None:
        """`unknown` are the tools that were only taken for writes. What they return may be old records."""
        self._run, self._effects, self._unknown = run, effects, unknown
        root = run.runs[0].trace
        self._seen = tokens_in(payload(root.input))
        self._heard_user = bool(self._seen or run.messages)
        instructions = [payload(each.trace.instructions) for each in run.runs]
        self._seen |= tokens_in(instructions)
        texts = [instructions, payload(root.input), [each.text for each in run.messages if each.role == "user"]]
        self._quoted = {choice for text in scalars(texts, keys=False) for choice in _QUOTED(str(text))}
        # What a write returned, and nothing had shown before, with that write's number.
        self._created: dict[str, int] = {}
        # Whole values of the look-ups' results. To give one back is to choose it, however much it reads as prose.
        self._listed: set[Any] = set()
        offered = (tool for each in run.runs for tool in each.trace.offered_tools or ())
        self._choices = {tool.name: set(_enumerated(payload(tool.parameters))) for tool in offered}
        self._tool = ""

    def writes(self) -> Iterator[dict[str, Any]]:
        """The tool and the marked args of each successful write."""
        run, number = self._run, 0
        for event in run.with_messages(run.calls):
            if isinstance(event, Message):
                self._seen |= tokens_in(event.text) - self._created.keys() if event.role == "user" else set()
                continue
            if self._effects.failed(event):
                continue
            effect, args = self._effects.of(event), run.payload(event, "args", FLOATS)
            self._tool = run.steps[event].name
            if effect.writes:
                number += 1
                yield {"tool": run.names[event], "args": self._marked("", args, {})}
            fresh = tokens_in(run.payload(event, "result")) - self._seen - self._created.keys() - tokens_in(args)
            if effect.writes and run.names[event] not in self._unknown:
                self._created |= dict.fromkeys(fresh, number)
            elif last_word(self._tool) not in _CLOCKS:
                self._seen |= fresh
                self._listed.update(scalars(run.payload(event, "result", FLOATS), keys=False))

    def learn(self, records: Any) -> None:
        """Reads the run, and a world's first records, for `fields`."""
        self._seen |= tokens_in(records)
        for _ in self.writes():
            pass
        self._created = {}

    def fields(self, tool: str, fields: dict[str, Any]) -> dict[str, Any]:
        """The marked fields of a record, as if this tool had been given them."""
        self._tool = tool
        return {key: self._marked(key, value, fields) for key, value in _given(fields)}

    def _marked(self, name: str, value: Any, beside: dict[str, Any]) -> Any:
        if isinstance(value, dict):
            return {key: self._marked(key, member, value) for key, member in _given(value)}
        if isinstance(value, list):
            items = [self._marked(name, item, beside) for item in value]
            return (
                ANY if items and all(isinstance(it, str) and self._is_text(name, it, beside) for it in value) else items
            )
        if self._is_given_time(name, value):
            return value
        if is_always_new(name, value) or (isinstance(value, str) and self._is_text(name, value, beside)):
            return ANY
        tokens = tokens_in(value)
        if (
            is_id(name, value)
            and last_word(name) not in ("path", "filename")
            and (made := tokens & self._created.keys())
        ):
            return f"{{{{new {max(map(self._created.__getitem__, made))}}}}}"
        if not isinstance(value, str):
            return value
        if not tokens <= self._seen and self._is_made_up(name, value):
            return ANY
        parts = [*self._generated_parts(name, value)] or self._new_ids_in_url(name, value)
        return edited(value, [(start, end, ANY) for start, end in parts])

    def _is_given_time(self, name: str, value: Any) -> bool:
        """A `timestamp` is not the time of the call if it names a message that was read, or is a round time."""
        if last_word(name) not in ("ts", "timestamp") or isinstance(value, bool):
            return False
        if isinstance(value, int | float):
            return value in self._listed or (value / 1000 if value > 1e11 else value) % _ROUND_SECONDS == 0
        return value in self._listed or bool(_IS_ROUND_TIME(str(value)))

    def _new_ids_in_url(self, name: str, text: str) -> list[tuple[int, int]]:
        """Only inside the path: a mark at its end would also stand for `/cart_1/delete`."""
        parts = _PATH_PARTS(text) if last_word(name) in ("url", "endpoint") else ()
        return [part.span() for part in parts if part[0].lower() in self._created and not part[0].isalpha()]

    def _is_text(self, name: str, value: str, beside: dict[str, Any]) -> bool:
        if value in self._quoted or value in self._choices.get(self._tool, ()):
            return False
        word, tool = last_word(name), tool_words(self._tool)
        if value in self._listed and is_choice(name, value):
            return False
        if word in ("title", "subject") or (word == "name" and not _TITLED.isdisjoint(words_of(name))):
            # Otherwise it says which thing is meant.
            is_described = {"add", "book"}.isdisjoint(tool) or not _TITLED.isdisjoint(tool)
            return makes_something_new(self._tool) and is_described
        paths = [path for key, path in beside.items() if last_word(key) in ("path", "file", "filename")]
        if word in ("content", "text", "body") and not all(str(path).endswith(_DOCUMENTS) for path in paths):
            return False
        return is_free_text(name, value)

    def _is_made_up(self, name: str, value: str) -> bool:
        """For a value that nothing had shown."""
        *kind, word = words_of(name) or [""]
        tool = tool_words(self._tool)
        if word not in ("id", "ids", "uuid", "guid"):
            return word in ("ref", "reference", "key", "token") and bool(_LOOKS_RANDOM(value))
        if kind[-1:] == ["request"] and "request" not in tool:
            return True
        names_new_record = makes_something_new(self._tool) and (not kind or kind[-1] == tool[-1])
        could_be_given = not self._heard_user or not _OWNERS.isdisjoint(kind)
        return bool(_LOOKS_RANDOM(value)) and (names_new_record or not could_be_given)

    def _generated_parts(self, name: str, text: str) -> Iterator[tuple[int, int]]:
        for start, end, kind in volatile_values(text):
            part = text[start:end]
            is_unseen = not tokens_in(part) <= self._seen
            if kind == "timestamp":
                yield from [(start, end)] * (is_unseen and not _IS_CHOSEN_TIME(part))
            elif kind == "fresh":
                is_unseen &= self._heard_user if part != text else last_word(name) not in ("id", "ids", "uuid", "guid")
                yield from [(start, end)] * (is_unseen or part.startswith("/"))  # the second is a temporary folder


def _given(args: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in args.items() if value is not None)


def _enumerated(schema: Any) -> Iterator[str]:
    """The strings that a JSON Schema offers or quotes as choices, at any depth."""
    if isinstance(schema, dict):
        yield from _QUOTED(str(schema.get("description", "")))
        if isinstance(choices := schema.get("enum"), list):
            yield from (choice for choice in choices if isinstance(choice, str))
        schema = list(schema.values())
    for member in schema if isinstance(schema, list) else ():
        yield from _enumerated(member)


def without_secrets(calls: list[dict[str, Any]], every_args: Iterable[Any], secrets: Iterable[str]) -> Any:
    """`every_args` are those of all the runs' calls, since one may show that a value in another is a secret."""
    redactor = Redactor(secrets)
    for args in every_args:
        _hidden(args, redactor)
        redactor.value(args)
    redactor.catch_up()
    hidden = [_hidden(call["args"], redactor, "secret" in tool_words(call["tool"])) for call in calls]
    return [call | {"args": _as_marks(redactor.value(args))} for call, args in zip(calls, hidden, strict=True)]


def _hidden(value: Any, redactor: Redactor, value_is_secret: bool = False, name: str = "") -> Any:
    """Without what only its name gives away, however short it is."""
    name = "_".join(words_of(name))
    if is_secret(name, value):
        redactor.learn([value] if isinstance(value, str) and ANY not in value else [])
        return ANY
    if isinstance(value, dict):
        # As in set_variable(name="DB_PASSWORD", value=...).
        label = "_".join(words_of(str(value.get("name") or value.get("key") or "")))
        value_is_secret |= is_secret(label, None) or label.endswith("_token")
        return {
            key: _hidden(member, redactor, name="secret" if value_is_secret and key == "value" else key)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [_hidden(item, redactor, name=name) for item in value]
    if _IS_CARD(str(value)) and {"card", "pan", "number"}.issuperset(set(name.split("_")) - {"credit", "debit", "no"}):
        return ANY + value[-4:] if isinstance(value, str) else ANY
    return value


def _as_marks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_marks(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_as_marks, value)]
    return value.replace(REDACTED, ANY) if isinstance(value, str) else value
