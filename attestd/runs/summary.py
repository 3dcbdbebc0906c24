"""The sections that end a runner's output."""

from collections.abc import Iterable

from msgspec import Struct, field

from attestd.runs.budget import total
from attestd.runs.cases import SetSummary, summary_of
from attestd.runs.never_fired import NeverFired, lines_about
from attestd.runs.records import RunEntry, batches_of
from attestd.wire.display import counted, printable
from attestd.wire.messages import Charge
from attestd.wire.report import ReplayTotals
from attestd.wire.rows import Usage

_MOST_CAUSES_SHOWN = 20
# More than anyone reads, and few enough for a daemon to put in one reply without holding its other sessions.
_MOST_DIAGNOSTIC_LINES = 100_000


class Section(Struct):
    """The last one may have no title. No line holds anything that a terminal or a CI log would obey."""

    title: str
    lines: list[str]


class Summary(Struct):
    """Of some of a run's entries. Any process can make one."""

    charge: Charge = field(default_factory=Charge)
    replay: ReplayTotals | None = None
    soft_failures: int = 0
    soft: list[str] = []
    trials: list[str] = []
    cases: dict[str, SetSummary] = {}
    diagnostics: list[str] = []
    diagnostics_left_out: int = 0
    # (cause, remedy): the first test that lacked this evidence, and how many did.
    missing: dict[tuple[str, str], tuple[str, int]] = {}
    never_fired: NeverFired = field(default_factory=NeverFired)

    @property
    def usage(self) -> Usage:
        return self.charge.usage or Usage()

    def add(self, other: "Summary") -> None:
        self.charge = total([self.charge, other.charge])
        self.add_replay(other.replay)
        self.soft_failures += other.soft_failures
        self.soft += other.soft
        self.trials += other.trials
        for name, cases in other.cases.items():
            if self.cases.setdefault(name, cases) is not cases:
                self.cases[name].add(cases)
        self.add_diagnostics(other.diagnostics, other.diagnostics_left_out)
        self.never_fired.add(other.never_fired)
        for key, (test_id, count) in other.missing.items():
            self.note_missing(key, test_id, count)

    def add_diagnostics(self, lines: list[str], left_out: int = 0) -> None:
        room = _MOST_DIAGNOSTIC_LINES - len(self.diagnostics)
        self.diagnostics += lines[:room]
        self.diagnostics_left_out += left_out + max(len(lines) - room, 0)

    def add_replay(self, totals: ReplayTotals | None) -> None:
        self.replay = self.replay + totals if self.replay and totals else self.replay or totals

    def note_missing(self, key: tuple[str, str], test_id: str, count: int = 1) -> None:
        first, before = self.missing.get(key, (test_id, 0))
        self.missing[key] = first, before + count

    def sections(self, with_costs: bool = False) -> list[Section]:
        usage = self.usage
        over = ["There were more soft failures than ATTEST_MAX_SOFT_FAILURES allows."] * self.charge.budget_exceeded
        costs = [
            f"Total LLM cost this session: ${usage.cost_usd:.6f} USD",
            f"Soft failures recorded: {self.soft_failures}",
        ]
        rest = [f"... and {counted(self.diagnostics_left_out, 'more line')}"] if self.diagnostics_left_out else []
        sections = {
            "Attest Diagnostics": self.diagnostics + rest,
            "Attest missing evidence": self._missing_lines(),
            "Attest rules that never fired": lines_about(self.never_fired.rules()),
            "Attest soft failures": self.soft + over,
            "Attest trials": self.trials,
            "Attest cases": [line for name, cases in self.cases.items() for line in cases.lines(name)],
            "Attest Cost Report": costs if with_costs else [],
            "": ([f"attest replay: {self.replay.as_line()}"] if self.replay else []) + _usage_lines(usage),
        }
        return [Section(title, lines) for title, lines in sections.items() if lines]

    def _missing_lines(self) -> list[str]:
        lines = []
        for (cause, remedy), (test_id, count) in list(self.missing.items())[:_MOST_CAUSES_SHOWN]:
            others = f" and {count - 1} more" if count > 1 else ""
            lines.append(printable(f"{test_id}{others}: {cause}"))
            lines += [printable(f"  hint: {remedy}")] if remedy else []
        if len(self.missing) > _MOST_CAUSES_SHOWN:
            lines.append(f"... and {len(self.missing) - _MOST_CAUSES_SHOWN} more causes")
        return lines


def _usage_lines(usage: Usage) -> list[str]:
    if not (usage.model_calls or usage.budget_refused):
        return []
    from attestd.gate.summary import usage_line  # loads the whole gate

    return [f"attest usage: {usage_line(usage)}"]


def summarize(lines: Iterable[list[RunEntry]]) -> Summary:
    summary, charges = Summary(), []
    for entry in (entry for line in lines for entry in line):
        charges += entry.charges
        if (test := entry.test) is None:
            continue
        if entry.case:
            summary_of(entry.case, summary.cases).note(entry.case, test.outcome)
        name, attempt = printable(test.test_id), entry.attempt
        rows = [row for batch, _ in batches_of(attempt) for row in batch.rows]
        summary.never_fired.note(rows, name)
        rows = [row for row in rows if row.status != "pass"]
        soft = sum([row.status == "soft_fail" for row in rows])
        summary.soft_failures += soft
        for use in attempt.replays:
            summary.add_replay(ReplayTotals(*(getattr(use, name) for name in ReplayTotals.__struct_fields__)))
        summary.trials += [f"{name}: {printable(line)}" for run in attempt.trial_runs for line in run.summary]
        for text in attempt.diagnostics:
            summary.add_diagnostics([name, *map(printable, text.split("\n")), ""])
        if test.outcome != "failed":  # a failure explains itself
            summary.soft += [f"{name}: {soft} soft ({test.outcome})"] if soft else []
            lacking = [row for row in rows if row.reason == "missing_evidence"]
            for key in dict.fromkeys((row.explanation or "", row.suggested_action or "") for row in lacking):
                summary.note_missing(key, name)
    summary.charge = total(charges)
    return summary
