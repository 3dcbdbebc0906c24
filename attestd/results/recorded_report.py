"""Records a run from inside the process that makes it, as `attestd check` does."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

import msgspec

from attestd import log
from attestd.gate.report import ResultRow, TestRow
from attestd.gate.report_writer import Json, ReportWriter
from attestd.results.recording import Recorded, Recording
from attestd.results.status import Refused
from attestd.results.variables import is_on
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.store.opening import DEFAULT_OWNER, open_store


class RecordedReport(ReportWriter):
    """A ReportWriter whose tests can also be stored. Results wait on disk, so memory does not grow with the run.

        with RecordedReport(wanted=report_was_asked_for) as report:
            ...  # `add_trace` and `add_test` for every test, wanted or not
            report.record(settings, "check")
            if report_was_asked_for:
                report.save(path)

    Call `record` first: the report then has the recording's timestamp, so importing it adds nothing.
    """

    def __init__(self, wanted: bool = True) -> None:
        """`wanted` is false when no report will be written, which saves the work of laying it out."""
        super().__init__()
        self._wanted = wanted
        self._recording = None if is_on("ATTEST_NO_RECORDING") else Recording()
        self._traces_added = 0

    def add_test(self, test: Json, rows: Sequence[Json]) -> None:
        if self._wanted:
            super().add_test(test, rows)
        if self._recording:
            self._recording.add_test(msgspec.convert(test, TestRow), msgspec.convert(rows, list[ResultRow]))

    def add_trace(self, trace_id: str, trace: bytes) -> str:
        self._traces_added += 1
        key = super().add_trace(trace_id, trace) if self._wanted else f"trace-{self._traces_added}"
        if self._recording:
            self._recording.add_trace(key, trace)
        return key

    def record(self, settings: Settings, source: str) -> Recorded | None:
        """Blocks until the run is stored. Gives None with ATTEST_NO_RECORDING, or after logging a fault."""
        if not (recording := self._recording):
            return None
        recording.timestamp = self.extras["timestamp"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        recording.simulated, recording.budget_exceeded = self.simulated, self.budget_exceeded
        try:
            with closing(open_store(settings)) as store:
                return recording.save(store, DEFAULT_OWNER, source, settings.run_id or secrets.token_hex(6))
        except (StoreError, SettingsError, Refused) as fault:
            log.warn("the results were not stored", cause=str(fault))
            return None
