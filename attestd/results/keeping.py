"""What the store keeps of an agent's words: which traces, and with their secrets taken out as in fixtures.

Without being asked, a local store keeps the traces of results that did not pass, and of each test's last pass.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from attestd.files import FileProblem
from attestd.once import once
from attestd.settings import Settings
from attestd.store.result_traces import TraceEntry
from attestd.store.results import Entry, key_of
from attestd.wire.rows import Row
from attestd.wire.trace_room import Room

if TYPE_CHECKING:
    from attestd.traffic.redaction import Redactor

_QUOTING = ("explanation", "expected", "actual", "suggested_action", "label")
_CUT, _MARK = "...", "[redacted]"
# Fewer characters of a secret could be an ordinary word.
_LEAST_LEFT = 8
_quotes_of = attrgetter(*_QUOTING)


def room_under(settings: Settings, left: Room) -> Room:
    """There is none in a shared store."""
    return Room(0, 0) if settings.store_url or not settings.results_max_trace_mb else left


class Unasked(Struct):
    """What goes to the store and not into a report."""

    # By the key in their rows.
    traces: dict[str, bytes] = {}
    room: Room = field(default_factory=Room)
    # The client's. Those of this process's own environment are always known.
    secrets: Sequence[str] = ()
    dotenv: str = ""


class Redaction:
    def __init__(self, secrets: Iterable[str] = (), dotenv: str = "") -> None:
        self._secrets = secrets
        self._dotenv = dotenv
        # Most of what rows say, they say again and again.
        self.text = lru_cache(1024)(self._text)

    @once
    def known(self) -> list[str]:
        # Slow to import, and only storing needs them.
        from attestd.traffic.env_file import secrets_in_dotenv, secrets_in_env_text
        from attestd.traffic.redaction import secrets_in

        known = [*self._secrets, *secrets_in_env_text(self._dotenv), *secrets_in(os.environ)]
        with suppress(FileProblem, OSError):
            known += secrets_in_dotenv(Path.cwd())
        return known

    @once
    def redactor(self) -> "Redactor":
        from attestd.traffic.redaction import Redactor

        return Redactor(self.known)

    def _text(self, text: str) -> str:
        """A quotation may have been cut short inside a secret, and what is left of that is taken out too."""
        pieces = str(self.redactor.value(text)).split(_CUT)
        for secret in self.known if len(pieces) > 1 else ():
            head, tail = secret[:_LEAST_LEFT], secret[-_LEAST_LEFT:]
            for at in range(len(pieces) - 1) if len(secret) > _LEAST_LEFT else ():
                before, found, rest = pieces[at].rpartition(head)
                if found and secret.startswith(found + rest):
                    pieces[at] = before + _MARK
                rest, found, after = pieces[at + 1].partition(tail)
                if found and secret.endswith(rest + found):
                    pieces[at + 1] = _MARK + after
        return _CUT.join(pieces)

    def rows(self, rows: Sequence[Row]) -> list[Row]:
        return [*map(self._row, rows)]

    def _row(self, row: Row) -> Row:
        if row.agent and (calls := [*map(self._call, row.agent.calls)]) != row.agent.calls:
            row = replace(row, agent=replace(row.agent, calls=calls))
        texts = _quotes_of(row)
        redacted = tuple([text and self.text(text) for text in texts])
        return row if redacted == texts else replace(row, **dict(zip(_QUOTING, redacted, strict=True)))

    def _call(self, outline: str) -> str:
        """Its arguments are only names and checksums."""
        tool, bracket, arguments = outline.rpartition("(")
        return self.text(tool) + bracket + arguments

    def traces(self, traces: Mapping[str, bytes | Raw]) -> Iterator[TraceEntry]:
        for key, trace in traces.items():
            if deflated := self._deflated(trace):
                yield TraceEntry(key_of(key), deflated)

    def unasked_traces(
        self, entry: Entry, rows: Sequence[Row], traces: Mapping[str, bytes], room: Room
    ) -> Iterator[TraceEntry]:
        """Those of one result that there is room for, beginning with those that it did not pass on."""
        passed = entry.status == "Pass"
        for key in dict.fromkeys(row.trace_id or "" for row in sorted(rows, key=lambda row: row.status == "pass")):
            if (trace := traces.get(key)) and room.take(len(trace), passed) and (deflated := self._deflated(trace)):
                yield TraceEntry(key_of(key), deflated, len(trace), entry.test_key if passed else None)

    def _deflated(self, trace: bytes | Raw) -> bytes | None:
        """None for a trace that cannot be read, and so cannot be redacted."""
        try:
            value = msgspec.json.decode(trace)
            redacted = self.redactor.value(value)
            # A secret that its place gave away may also stand earlier, where nothing does.
            if redacted != value and self.redactor.catch_up():
                redacted = self.redactor.value(value)
            return zlib.compress(trace if redacted == value else msgspec.json.encode(redacted), 1)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
