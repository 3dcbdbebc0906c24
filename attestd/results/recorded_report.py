"""Records a run from inside the process that makes it, as `attestd check` does."""

import secrets
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from itertools import starmap

import msgspec
from msgspec import Struct

from attestd import log
from attestd.gate.report import ResultRow, TestRow
from attestd.gate.report_writer import Part, ReportWriter, Tests, lay_out
from attestd.results.recording import Assessed, Recorded, Recording, assess, deflate
from attestd.results.status import Refused
from attestd.results.variables import is_on
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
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
        typed = msgspec.convert(tests, list[tuple[TestRow, list[ResultRow]]])
        packed = msgspec.msgpack.encode([[*starmap(assess, typed)], [*starmap(deflate, traces.items())]])
    return Prepared(lay_out(tests, traces) if for_report else None, packed)


class RecordedReport(ReportWriter):
    """A ReportWriter whose tests can also be stored. Results wait on disk, so memory does not grow with the run."""

    def __init__(self) -> None:
        super().__init__()
        self.is_recording = not is_on("ATTEST_NO_RECORDING")
        self._recording = Recording()
        # With one timestamp for both, importing the report adds nothing.
        self._recording.timestamp = self.extras["timestamp"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def add_prepared(self, prepared: Prepared) -> None:
        if prepared.part:
            self.add_part(prepared.part)
        if prepared.for_store:
            tests, traces = msgspec.msgpack.decode(prepared.for_store, type=tuple[list[Assessed], list[TraceEntry]])
            for test in tests:
                self._recording.add_assessed(test)
            for trace in traces:
                self._recording.add_deflated(trace)

    def record(self, settings: Settings, source: str) -> Recorded | None:
        """Blocks until the run is stored. Gives None with ATTEST_NO_RECORDING, or after logging a fault."""
        if not self.is_recording:
            return None
        recording = self._recording
        recording.simulated, recording.budget_exceeded = self.simulated, self.budget_exceeded
        try:
            with closing(open_store(settings)) as store:
                return recording.save(store, DEFAULT_OWNER, source, settings.run_id or secrets.token_hex(6))
        except (StoreError, SettingsError, Refused) as fault:
            log.warn("the results were not stored", cause=str(fault))
            return None
