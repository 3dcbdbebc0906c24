"""The run as report-v2."""

from pathlib import Path
from typing import Any

from attest._runner.record import read_record, sum_of_totals
from attest._runner.run_log import LoggedTest, RunLog, place_of
from attest.config import is_simulation_mode
from attestd.files import FileProblem
from attestd.gate.report_writer import ReportWriter
from attestd.wire.rows import Usage


def write_report(path: Path, log: RunLog, tests_collected: int) -> str | None:
    """Returns why it could not be written, if so."""
    totals = sum_of_totals(log.totals)
    with ReportWriter() as writer:
        writer.usage = Usage(**vars(totals.usage))
        writer.simulated = totals.simulated or is_simulation_mode()
        writer.budget_exceeded = totals.budget_exceeded
        for test in log.tests:
            _add(writer, test)
        try:
            writer.save(path, tests_collected)
        except FileProblem as problem:
            return str(problem)
    return None


def _add(writer: ReportWriter, test: LoggedTest) -> None:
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
            key = {"trace_id": writer.add_trace(batch.trace_id, bytes(batch.trace))} if batch.trace else {}
            rows += [row | key for row in batch.rows]
    writer.add_test(entry, rows)


def _bare_name(test_id: str) -> str:
    names, bracket, parameters = test_id.partition("::")[2].partition("[")
    return names.rpartition("::")[2] + bracket + parameters or test_id
