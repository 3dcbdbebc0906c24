"""The run as report-v2."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from attest._runner.record import read_record, sum_of_totals
from attest._runner.run_log import LoggedTest, RunLog, place_of
from attest.config import is_simulation_mode
from attestd.files import FileProblem
from attestd.gate.report_writer import Json, ReportWriter
from attestd.wire.rows import Usage


class TestSink(Protocol):
    def add_trace(self, trace_id: str, trace: bytes) -> str: ...

    def add_test(self, test: Json, rows: Sequence[Json]) -> None: ...


def write_report(path: Path, log: RunLog, tests_collected: int) -> str | None:
    """Returns why it could not be written, if so."""
    totals = sum_of_totals(log.totals)
    with ReportWriter() as writer:
        writer.usage = Usage(**vars(totals.usage))
        writer.simulated = totals.simulated or is_simulation_mode()
        writer.budget_exceeded = totals.budget_exceeded
        writer.extras["timestamp"] = log.timestamp
        for test in log.tests:
            add_test(writer, test)
        try:
            writer.save(path, tests_collected)
        except FileProblem as problem:
            return str(problem)
    return None


def add_test(writer: TestSink, test: LoggedTest) -> None:
    file, line = place_of(test.location)
    entry: dict[str, Any] = {
        "test_id": test.test_id,
        "name": _bare_name(test.test_id),
        "file": file,
        "line": line,
        "outcome": test.outcome,
        "duration_ms": max(round(test.duration_s * 1000), 0),
    }
    rows = []
    if test.record is not None:
        record = read_record(test.record)
        if record.trials is not None:
            entry["trials"] = record.trials
        for batch in record.batches:
            if batch.trace:
                key = writer.add_trace(batch.trace_id, bytes(batch.trace))
                batch.rows = [row | {"trace_id": key} for row in batch.rows]
            rows += batch.rows
    writer.add_test(entry, rows)


def _bare_name(test_id: str) -> str:
    names, bracket, parameters = test_id.partition("::")[2].partition("[")
    return names.rpartition("::")[2] + bracket + parameters or test_id
