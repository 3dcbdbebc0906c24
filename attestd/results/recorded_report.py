"""Collects a run for its report and for the store, for `attestd check` and the test runners alike."""

import secrets
from collections.abc import Mapping
from contextlib import closing
from copy import copy

import msgspec
from msgspec import Struct

from attestd import log
from attestd.gate.report_writer import Part, ReportWriter, Tests, lay_out
from attestd.results.keeping import Redaction, Unasked
from attestd.results.origin import origin_of
from attestd.results.recording import Recorded, Recording, assess
from attestd.results.retention import Retention
from attestd.results.status import Refused
from attestd.settings import Settings, SettingsError
from attestd.store.database import Database, StoreError
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.wire.trace_room import Room


class Prepared(Struct):
    """Some tests and their traces, ready for a report and for the store. Any process can make one."""

    part: Part | None
    # Packed, since pickling so many small objects takes several times as long.
    for_store: bytes


def prepare(
    tests: Tests, traces: Mapping[str, bytes], for_report: bool, for_store: bool, unasked: Unasked | None = None
) -> Prepared:
    """`traces` go wherever the tests do. Those in `unasked` go only to the store, and the rows then forget them."""
    packed, unasked = b"", unasked or Unasked()
    if for_store:
        redaction, room = Redaction(unasked.secrets, unasked.dotenv, for_client=True), copy(unasked.room)
        assessed, kept = [], [*redaction.traces(traces)]
        for test, rows in tests:
            assessed.append(result := assess(test, rows, redaction))
            kept += redaction.unasked_traces(result.entry, rows, unasked.traces, room) if unasked.traces else ()
        packed = msgspec.msgpack.encode([assessed, kept])
    for row in (row for _, rows in tests for row in rows) if unasked.traces else ():
        if row.trace_id in unasked.traces:
            row.trace_id = None
    return Prepared(lay_out(tests, traces) if for_report else None, packed)


class RecordedReport(ReportWriter):
    """A ReportWriter whose tests can also be stored. Results wait on disk, so memory does not grow with the run."""

    def __init__(self) -> None:
        super().__init__()
        self._recording = Recording()

    @property
    def room(self) -> Room:
        """What is left for the traces that nobody asked for."""
        return self._recording.room

    def add_prepared(self, prepared: Prepared) -> None:
        if prepared.part:
            self.add_part(prepared.part)
        if prepared.for_store:
            self._recording.add_packed(prepared.for_store)

    def store(self, store: Database, owner: str, source: str, settings: Settings, suite_file: str = "") -> Recorded:
        """Blocks. Raises StoreError or Refused, and has then stored nothing."""
        recording = self._recording
        # With the report's timestamp, importing the report adds nothing.
        recording.timestamp = self.timestamp
        recording.simulated, recording.budget_exceeded = self.simulated, self.budget_exceeded
        origin = origin_of(settings, suite_file)
        return recording.save(store, owner, source, settings.run_id, Retention.of(settings), origin)

    def record(self, settings: Settings, source: str, suite_file: str = "") -> Recorded | None:
        """Stores the run in the store that the settings name. A fault is only logged."""
        if settings.no_recording:
            return None
        named = settings.model_copy(update={"run_id": settings.run_id or secrets.token_hex(6)})
        try:
            with closing(open_store(settings)) as store:
                return self.store(store, DEFAULT_OWNER, source, named, suite_file)
        except (StoreError, SettingsError, Refused) as fault:
            log.warn("the results were not stored", cause=str(fault))
            return None
