"""The sections that end pytest's output."""

from typing import Any

from attest._runner.record import read_record, sum_of_totals
from attest._runner.run_log import RunLog


def write_summary(terminal: Any, log: RunLog, with_costs: bool) -> None:
    totals = sum_of_totals(log.totals)
    soft: list[str] = []
    trials: list[str] = []
    diagnostics: list[str] = []
    soft_count = 0
    for test in log.tests:
        if test.record is not None:
            record = read_record(test.record)
            soft_count += record.soft_failures
            if record.soft_failures and test.outcome != "failed":
                soft.append(f"{test.test_id}: {record.soft_failures} soft ({test.outcome})")
            trials += [f"{test.test_id}: {line}" for line in record.trial_lines]
            diagnostics += [f"{test.test_id}\n{text}\n" for text in record.diagnostics]
    if totals.budget_exceeded:
        soft.append("There were more soft failures than ATTEST_MAX_SOFT_FAILURES allows.")
    costs = [f"Total LLM cost this session: ${totals.cost:.6f} USD", f"Soft failures recorded: {soft_count}"]
    sections = {
        "Attest Diagnostics": diagnostics,
        "Attest soft failures": soft,
        "Attest trials": trials,
        "Attest Cost Report": costs if with_costs else [],
    }
    for title, lines in sections.items():
        if lines:
            terminal.write_sep("=", title)
            terminal.write_line("\n".join(lines))
    if totals.usage.model_calls or totals.usage.budget_refused:
        terminal.write_line(f"attest usage: {totals.usage.format()}")
