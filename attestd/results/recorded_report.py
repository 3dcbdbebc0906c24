"""Collects a run for its report and for the store, for `attestd check` and the test runners alike."""

import secrets
from collections.abc import Mapping
from contextlib import closing
from itertools import starmap

import msgspec
from msgspec import Struct

from attestd import log
from attestd.gate.report_writer import Part, ReportWriter, Tests, lay_out
from attestd.results.recording import Assessed, Recorded, Recording, assess, deflate
from attestd.results.retention import Retention
from attestd.results.status import Refused
from attestd.settings import Settings, SettingsError
from attestd.store.database import Database, StoreError
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.store.results import TraceEntry


class Prepared(Struct):
    """Some tests and their traces, ready for a report and for the store. Any process can make one."""

    part: Part | None
    # Packed, since pickling so many small objects takes several times as long.
    for_store: bytes


def prepare(tests: Tests, traces: Mapping[str, bytes], for_report: bool, for_store: bool) -> Prepared:
    packed = b""
    if for_store:
        packed = msgspec.msgpack.encode([[*starmap(assess, tests)], [*starmap(deflate, traces.items())]])
    return Prepared(lay_out(tests, traces) if for_report else None, packed)


class RecordedReport(ReportWriter):
    """A ReportWriter whose tests can also be stored. Results wait on disk, so memory does not grow with the run."""

    def __init__(self) -> None:
        super().__init__()
        self._recording = Recording()

    def add_prepared(self, prepared: Prepared) -> None:
        if prepared.part:
            self.add_part(prepared.part)
        if prepared.for_store:
            tests, traces = msgspec.msgpack.decode(prepared.for_store, type=tuple[list[Assessed], list[TraceEntry]])
            for test in tests:
                self._recording.add_assessed(test)
            for trace in traces:
                self._recording.add_deflated(trace)

    def store(self, store: Database, owner: str, source: str, settings: Settings) -> Recorded:
        """Blocks. Raises StoreError or Refused, and has then stored nothing."""
        recording = self._recording
        # With the report's timestamp, importing the report adds nothing.
        recording.timestamp = self.timestamp
        recording.simulated, recording.budget_exceeded = self.simulated, self.budget_exceeded
        return recording.save(store, owner, source, settings.run_id, Retention.of(settings))

    def record(self, settings: Settings, source: str) -> Recorded | None:
        """Stores the run in the store that the settings name. A fault is only logged."""
        if settings.no_recording:
            return None
        named = settings.model_copy(update={"run_id": settings.run_id or secrets.token_hex(6)})
        try:
            with closing(open_store(settings)) as store:
                return self.store(store, DEFAULT_OWNER, source, named)
        except (StoreError, SettingsError, Refused) as fault:
            log.warn("the results were not stored", cause=str(fault))
            return None
