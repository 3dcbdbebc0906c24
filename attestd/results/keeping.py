"""What the store keeps of an agent's words: which traces, and with their secrets taken out as in fixtures.

Without being asked, a local store keeps the traces of results that did not pass, and of each test's last pass.
Some secrets are known only by their place, such as a `password` argument, and a check may quote one bare. So what a
test's traces give away is taken out of its rows too.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from attestd.bounded import BoundedMap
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
# Each one costs a search of every text. Any more are taken out only where their place shows them.
_MOST_FOUND = 64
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
        # Most of what rows say, they say again and again. An lru_cache of a method would make a reference cycle,
        # and keep all these texts until the next full collection.
        self._texts: BoundedMap[str, str] = BoundedMap(1024)
        self._wider: BoundedMap[tuple[str, ...], Redaction] = BoundedMap(64)
        # The secrets in the traces that were read so far, by their keys.
        self._in_traces: dict[str | None, list[str]] = {}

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

    def text(self, text: str) -> str:
        if (redacted := self._texts.get(text)) is None:
            self._texts.put(text, redacted := self._text(text))
        return redacted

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

    def of_test(self, rows: Sequence[Row]) -> "Redaction":
        """One that also knows what these rows and their traces give away."""
        found = self.in_traces_of(rows)
        for row in rows:
            if row.status != "pass" and row.explanation and self.text(row.explanation) != row.explanation:
                found += self.redactor.secrets_of(row.explanation)
        return self._knowing(found) if found else self

    def of_values(self, values: Iterable[object]) -> "Redaction":
        """One that also knows what these JSON values give away."""
        return self._knowing(secret for value in values for secret in self.redactor.secrets_of(value))

    def in_traces_of(self, rows: Sequence[Row]) -> list[str]:
        keys = dict.fromkeys(row.trace_id for row in rows) if self._in_traces else ()
        return [secret for key in keys for secret in self._in_traces.get(key, ())]

    def _knowing(self, found: Iterable[str]) -> "Redaction":
        new = tuple(secret for secret in dict.fromkeys(found) if secret not in self.known)[:_MOST_FOUND]
        if new and self._wider.get(new) is None:
            self._wider.put(new, Redaction([*self.known, *new]))
        return self._wider.get(new) or self

    def name(self, name: str) -> str:
        """A test's parameters are in its name. Names that differ only in a secret must stay apart."""
        return name if (redacted := self.text(name)) == name else f"{redacted} {key_of(name)[:6]}"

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
            if deflated := self._deflated(key, trace):
                yield TraceEntry(key_of(key), deflated)

    def learn(self, traces: Mapping[str, bytes | Raw]) -> None:
        """Reads them only for their secrets."""
        for key, trace in traces.items():
            self._deflated(key, trace)

    def unasked_traces(
        self, entry: Entry, rows: Sequence[Row], traces: Mapping[str, bytes], room: Room
    ) -> Iterator[TraceEntry]:
        """Those of one result that there is room for, beginning with those that it did not pass on."""
        passed = entry.status == "Pass"
        for key in dict.fromkeys(row.trace_id or "" for row in sorted(rows, key=lambda row: row.status == "pass")):
            trace = traces.get(key)
            if trace and room.take(len(trace), passed) and (deflated := self._deflated(key, trace)):
                yield TraceEntry(key_of(key), deflated, len(trace), entry.test_key if passed else None)

    def _deflated(self, key: str, trace: bytes | Raw) -> bytes | None:
        """None for a trace that cannot be read, and so cannot be redacted."""
        try:
            value = msgspec.json.decode(trace)
            redacted = self.redactor.value(value)
            if redacted != value:
                self._in_traces[key] = found = [*dict.fromkeys(self.redactor.secrets_of(value))]
                # A secret that its place gave away may also stand elsewhere, where nothing does.
                if (wider := self._knowing(found)) is not self:
                    redacted = wider.redactor.value(value)
            return zlib.compress(trace if redacted == value else msgspec.json.encode(redacted), 1)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
