"""Takes secrets out of what rows and messages quote.

Some secrets are known only by their place in a trace, such as a `password` argument, and a check may quote one bare.
Whoever reads the row later has no trace, so `clean_rows` runs where rows are made.
"""

import os
import re
from base64 import b64decode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from attestd.bounded import BoundedMap
from attestd.identity import marked
from attestd.once import once
from attestd.patterns import Regex
from attestd.secret_names import SHORTEST_SECRET
from attestd.traffic.secret_shapes import HEAD, LEAD, SIGN
from attestd.wire.rows import CallPair, Row
from attestd.wire.trace import Trace
from attestd.wire.values import encode

if TYPE_CHECKING:
    from attestd.core import Question
    from attestd.traffic.redaction import Redactor

_QUOTING = ("explanation", "expected", "actual", "suggested_action", "label")
_CUT, _MARK = "...", "[redacted]"
# Each one costs a search of every text. Any more are taken out only where their place shows them.
MOST_FOUND = 64
_MOST_TEXTS = 4096
# What a test's author wrote, its parameters, and their end. A function's name with a digit may have been generated.
_PARTS_OF_A_NAME = [
    re.compile(pattern, re.DOTALL).fullmatch
    for pattern in (
        r"((?:[^:\[]+\.py::|[Tt]est)[\w:]+\[)(.*)(\])",
        r"([^:\[]+\.py::[A-Za-z_:]+)()()",
        r"([\w./-]+\.\w+(?:::| > )|)(.*)()",
    )
]
_decode_with_numbers_as_text = msgspec.json.Decoder(float_hook=Raw).decode
_quotes_of, _all_texts_of = attrgetter(*_QUOTING), attrgetter(*_QUOTING, "scope_id")
_head_at = re.compile(HEAD.encode()).match
# Those that could be a secret in Base64.
_LONG_WORDS = re.compile(rb"[A-Za-z0-9+/]{11,}").findall
# One pass for a pattern is far quicker than a search, and spares most runs the import of the searches.
_regex = cache(Regex)


def secrets_in_json(data: bytes | Raw) -> tuple[str, ...]:
    """Those that a trace gives away by their place or their shape."""
    if not _regex(SIGN).matches(bytes(data)):
        return ()
    from attestd.traffic.redaction import Redactor

    try:
        return tuple(dict.fromkeys(Redactor(for_readers=True).secrets_of(read_exactly(data))))
    except (msgspec.DecodeError, RecursionError):
        return ()


def read_exactly(data: bytes | Raw) -> Any:
    """Neither a broken character nor a number that no float can hold may hide the rest of a trace."""
    return _decode_with_numbers_as_text(bytes(data).decode(errors="replace"))


def own_secrets() -> list[str]:
    """Those of this process's environment and of `./.env`."""
    from attestd.files import FileProblem
    from attestd.traffic.env_file import secrets_in_dotenv
    from attestd.traffic.redaction import secrets_in

    known = secrets_in(os.environ)
    with suppress(FileProblem, OSError):
        known += secrets_in_dotenv(Path.cwd())
    return known


class Quotations:
    """Knows the shapes of secrets, and the values that it is given."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = secrets
        # Most of what rows say, they say again and again. An lru_cache of a method would make a reference cycle,
        # and keep all these texts until the next full collection.
        self._texts: BoundedMap[str, str] = BoundedMap(1024)
        self._clean: set[str | None] = set()

    @once
    def known(self) -> list[str]:
        return [*self._secrets]

    @once
    def known_in_part(self) -> list[str]:
        """Those of which a start or an end is taken out too."""
        return self.known

    @once
    def redactor(self) -> "Redactor":
        from attestd.traffic.redaction import Redactor

        return Redactor(self.known, for_readers=True)

    def text(self, text: str) -> str:
        if (redacted := self._texts.get(text)) is None:
            self._texts.put(text, redacted := self._text(text))
        return redacted

    def _text(self, text: str) -> str:
        """A quotation may have been cut short inside a secret, and what is left of that is taken out too."""
        pieces = str(self.redactor.value(text)).split(_CUT)
        for secret in self.known_in_part if len(pieces) > 1 else ():
            head, tail = secret[:SHORTEST_SECRET], secret[-SHORTEST_SECRET:]
            for at in range(len(pieces) - 1) if len(secret) > SHORTEST_SECRET else ():
                before, found, rest = pieces[at].rpartition(head)
                if found and secret.startswith(found + rest):
                    pieces[at] = before + _MARK
                rest, found, after = pieces[at + 1].partition(tail)
                if found and secret.endswith(rest + found):
                    pieces[at + 1] = _MARK + after
        return _CUT.join(pieces)

    def name(self, name: str) -> str:
        """A test's parameters are in its name. Its file and its function are not searched: the gate goes by those."""
        if not self.may_be_in(encode(name)):
            return name
        written, own, end = next(parts.groups() for split in _PARTS_OF_A_NAME if (parts := split(name)))
        return marked(name, written + self.text(own) + end)

    def may_be_in(self, data: bytes) -> bool:
        """False if this JSON surely holds no secret, known or not."""
        return _regex(SIGN).matches(data) or any(sign in data for signs in self._signs.values() for sign in signs)

    def held_by(self, data: bytes) -> list[str]:
        """The known secrets that this JSON holds, in any spelling."""
        from attestd.traffic.redaction import Redactor

        def holds(secret: str) -> bool:
            found = Redactor([secret]).findings(data.decode(errors="replace"))
            return any(kind == "known_value" for kind, _ in found)

        return [secret for secret, signs in self._signs.items() if any(map(data.__contains__, signs)) and holds(secret)]

    @once
    def _signs(self) -> dict[str, list[bytes]]:
        """For each secret, what its spellings hold. No escape changes a run of letters and digits."""
        from attestd.traffic.redaction import in_base64

        return {
            secret: [sign.encode() for sign in (max(re.split("[^A-Za-z0-9]", secret), key=len), *in_base64(secret))]
            for secret in map(str.strip, self.known)
            if len(secret) >= SHORTEST_SECRET
        }

    def rows(self, rows: Sequence[Row]) -> list[Row]:
        return [*map(self._row, rows)]

    def _row(self, row: Row) -> Row:
        if row.agent and (calls := [*map(self._call, row.agent.calls)]) != row.agent.calls:
            row = replace(row, agent=replace(row.agent, calls=calls))
        if row.call_pairs:
            row = replace(row, call_pairs=[*map(self._pair, row.call_pairs)])
        if self._clean.issuperset(texts := _quotes_of(row)):
            return row
        if (redacted := tuple([text and self.text(text) for text in texts])) != texts:
            return replace(row, **dict(zip(_QUOTING, redacted, strict=True)))
        if len(self._clean) > _MOST_TEXTS:
            self._clean.clear()
        self._clean.update(texts)
        return row

    def _pair(self, pair: CallPair) -> CallPair:
        tool, args, differences = (text and self.text(text) for text in (pair.tool, pair.args, pair.differences))
        return CallPair(tool, args, pair.path, differences)

    def _call(self, outline: str) -> str:
        """Its arguments are only names and checksums."""
        tool, bracket, arguments = outline.rpartition("(")
        return self.text(tool) + bracket + arguments


def clean_rows(trace: Trace, rows: list[Row], questions: Sequence["Question"]) -> None:
    """Takes the trace's secrets out of its rows, and tells them to the questions, whose rows are still to be made.

    Most batches pass, and must not wait for a search. They get one only if they may quote what it would find.
    """
    data = encode(trace)
    if not ([row for row in rows if row.status != "pass"] or _may_quote_a_secret(rows, data)):
        return
    if not (found := secrets_in_json(data)):
        return
    quotations = Quotations(found := _most_quoted(found, rows, questions))
    rows[:] = quotations.rows(rows)
    for row in rows:  # the end of the run learns from this what to take out of the test's name
        row.scope_id = row.scope_id and quotations.name(row.scope_id)
    for question in questions:
        question.secrets = found
        question.unaskable = question.unaskable and quotations.rows([question.unaskable])[0]


def _may_quote_a_secret(rows: Sequence[Row], trace: bytes) -> bool:
    """Whether the rows hold the start of anything that stands where the trace might have a secret."""
    if not (heads := {head[1] for end in _regex(LEAD).ends(trace) if (head := _head_at(trace, end))}):
        return False
    quoted = _quoted(rows).encode(errors="replace")
    quoted += unquote_to_bytes(quoted) if b"%" in quoted else b""
    # The filling completes a last group, however the word lines up.
    groups = (word[skip:] + b"A" * ((skip - len(word)) % 4) for word in _LONG_WORDS(quoted) for skip in range(4))
    quoted += b64decode(b"".join(groups))
    return any(map(quoted.__contains__, heads))


def _quoted(rows: Sequence[Row]) -> str:
    return "\n".join({text for row in rows for text in _all_texts_of(row) if text})


def _most_quoted(found: tuple[str, ...], rows: Sequence[Row], questions: Sequence["Question"]) -> tuple[str, ...]:
    """Of too many secrets, those that are quoted come first."""
    if len(found) <= MOST_FOUND:
        return found
    quoted = "\n".join([_quoted(rows), *(it.excerpt for it in questions)])
    first = [it for it in found if it[:SHORTEST_SECRET] in quoted or it[-SHORTEST_SECRET:] in quoted]
    return tuple(dict.fromkeys([*sorted(first, key=lambda it: it not in quoted), *found]))[:MOST_FOUND]
