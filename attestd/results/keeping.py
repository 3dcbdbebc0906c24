"""What the store keeps of an agent's words: which traces, and with their secrets taken out as in fixtures.

Without being asked, a local store keeps the traces of results that did not pass, and of each test's last pass.
What a report's traces give away is taken out of its rows too, since another program may have written them.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from attestd.bounded import BoundedMap
from attestd.identity import taken_out
from attestd.once import once
from attestd.settings import Settings
from attestd.store.result_traces import TraceEntry
from attestd.store.results import Entry, key_of
from attestd.traffic.quotations import MOST_FOUND, Quotations, own_secrets, read_exactly, secrets_in_json
from attestd.wire.report import TestRow
from attestd.wire.rows import Row
from attestd.wire.trace_room import Room
from attestd.wire.values import encode

Named = TypeVar("Named", bound=Struct)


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


class Redaction(Quotations):
    """Also knows this process's own secrets, and those of the traces that it reads."""

    def __init__(self, secrets: Iterable[str] = (), dotenv: str = "", *, for_client: bool = False) -> None:
        """`for_client` says that the texts may come from someone who must not learn this process's secrets."""
        super().__init__(secrets)
        self._for_client = for_client
        self._dotenv = dotenv
        self._wider: BoundedMap[tuple[str, ...], Redaction] = BoundedMap(64)
        # The secrets in the traces that were read so far, by their keys.
        self.in_traces: dict[str | None, list[str]] = {}

    @once
    def _given(self) -> list[str]:
        from attestd.traffic.env_file import secrets_in_env_text  # slow to import

        return [*self._secrets, *secrets_in_env_text(self._dotenv)]

    @once
    def known(self) -> list[str]:
        return [*self._given, *own_secrets()]

    @once
    def known_in_part(self) -> list[str]:
        # A client that saw the start of a daemon's key taken out could guess the rest, a character at a time.
        return self._given if self._for_client else self.known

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

    def of_traces(self, traces: Iterable[bytes | Raw]) -> "Redaction":
        """One that also knows what these traces give away."""
        return self._knowing(secret for trace in traces for secret in secrets_in_json(trace))

    def in_traces_of(self, rows: Sequence[Row]) -> list[str]:
        keys = dict.fromkeys(row.trace_id for row in rows) if self.in_traces else ()
        return [secret for key in keys for secret in self.in_traces.get(key, ())]

    def _knowing(self, found: Iterable[str]) -> "Redaction":
        new = tuple(secret for secret in dict.fromkeys(found) if secret not in self.known)[:MOST_FOUND]
        if new and self._wider.get(new) is None:
            self._wider.put(new, Redaction([*self._given, *new], for_client=self._for_client))
        return self._wider.get(new) or self

    def named(self, test: TestRow, rows: Sequence[Row]) -> tuple[TestRow, Sequence[Row]]:
        """With no secret wherever the test's name stands. Its rows' scope lacks those that only a trace showed."""
        scopes = {row.scope_id for row in rows if row.scope_id} - {test.test_id}
        found = [secret for scope in scopes for secret in taken_out(test.test_id, scope)]
        if not (
            found
            or self.may_be_in(encode([test.test_id, test.name, test.case, rows[0].record if rows else None, *scopes]))
        ):
            return test, rows
        name = self._knowing(found).name

        def without_secrets(named: Named, *members: str) -> Named:
            return replace(named, **{each: name(text) for each in members if (text := getattr(named, each))})

        test = without_secrets(test, "test_id")
        if test.name not in test.test_id:
            test = without_secrets(test, "name")
        test.case = test.case and without_secrets(test.case, "test_id", "set", "id")
        return test, [without_secrets(row, "test_id", "scope_id", "record") for row in rows]

    def traces(self, traces: Mapping[str, bytes | Raw]) -> Iterator[TraceEntry]:
        for key, trace in traces.items():
            if deflated := self._deflated(key, trace):
                yield TraceEntry(key_of(key), deflated)

    def learn(self, traces: Mapping[str, bytes | Raw]) -> None:
        """Reads them only for their secrets."""
        for key, trace in traces.items():
            self.trace(key, trace)

    def unasked_traces(
        self, entry: Entry, rows: Sequence[Row], traces: Mapping[str, bytes], room: Room
    ) -> Iterator[TraceEntry]:
        """Those of one result that there is room for, beginning with those that it did not pass on."""
        passed = entry.status == "Pass"
        for key in dict.fromkeys(row.trace_id or "" for row in sorted(rows, key=lambda row: row.status == "pass")):
            trace = traces.get(key)
            if trace and room.take(len(trace), passed) and (deflated := self._deflated(key, trace)):
                yield TraceEntry(key_of(key), deflated, len(trace), entry.test_key if passed else None)

    def trace(self, key: str, trace: bytes | Raw) -> bytes | None:
        """None for a trace that cannot be read, and so cannot be redacted."""
        if not self.may_be_in(trace := bytes(trace)):
            return trace
        try:
            value = read_exactly(trace)
            redacted = self.redactor.value(value)
            if redacted == value:
                return trace
            self.in_traces[key] = found = [*dict.fromkeys(self.redactor.secrets_of(value))]
            # A secret that its place gave away may also stand elsewhere, where nothing does.
            if (wider := self._knowing(found)) is not self:
                redacted = wider.redactor.value(value)
            return encode(redacted)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None

    def _deflated(self, key: str, trace: bytes | Raw) -> bytes | None:
        return (redacted := self.trace(key, trace)) and zlib.compress(redacted, 1)
