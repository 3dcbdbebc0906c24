"""What `compare` says about two runs, ready for a template."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct

from attestd.core.agent_facts import agent_facts
from attestd.gate.case_results import Case, cases_of
from attestd.gate.difference import Difference, NothingToCompare, compare
from attestd.gate.difference_text import caveats, figure_rows, headline, verdict
from attestd.wire.report import Report
from attestd.wire.trace import Trace


class ToolChange(Struct):
    id: str
    before: list[str]
    after: list[str]


class Comparison(Struct):
    # Why not, if there is no `difference`.
    sentences: list[str]
    difference: Difference | None = None
    # With its headings.
    figures: list[list[str]] = []
    # Of cases that neither broke nor were fixed.
    tool_changes: list[ToolChange] = []


def comparison_of(before: Sequence[Report], after: Sequence[Report], names: tuple[str, str]) -> Comparison:
    """Each run may be in several reports."""
    one, other = _joined(before), _joined(after)
    try:
        found = compare(one, other, names)
    except NothingToCompare as why:
        return Comparison([f"Nothing can be compared: {why}."])
    earlier, listed = cases_of(one), {change.id for change in chain(found.broken, found.fixed)}
    tool_changes = []
    for name, case in cases_of(other).items():
        if name in earlier and name not in listed:
            was, now = _tools(earlier[name]), _tools(case)
            if was is not None and now is not None and was != now:
                tool_changes.append(ToolChange(name, was, now))
    return Comparison([headline(found), verdict(found), *caveats(found)], found, figure_rows(found), tool_changes)


def _tools(case: Case) -> list[str] | None:
    """Those that its first run called, in order. None if the report does not say."""
    facts = case.runs[0].facts
    return [call.rpartition("(")[0] for each in facts for call in each.calls] if facts else None


def _joined(reports: Sequence[Report]) -> Report:
    for report in reports:
        if not any(row.agent for row in report.results):
            _add_facts(report)
    rows, tests = [row for it in reports for row in it.results], [test for it in reports for test in it.tests]
    return Report(2, rows, tests, simulated=any(report.simulated for report in reports))


def _add_facts(report: Report) -> None:
    """Other writers' reports have the agent's figures and calls only in their traces."""
    for row in {(row.test_id, row.trial, row.trace_id): row for row in report.results}.values():
        if trace := report.traces.get(row.trace_id or ""):
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                row.agent = agent_facts(msgspec.json.decode(trace, type=Trace))
