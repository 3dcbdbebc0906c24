"""Writes report-v2, for `attestd check` and the test runners alike.

Rows wait in temporary files, so memory does not grow with the run.
"""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestd.files import FileProblem, replacing
from attestd.store.spool import Spool
from attestd.wire.display import inert_json
from attestd.wire.limits import MIB
from attestd.wire.report import ReplayTotals, RunnerMessage, TestRow
from attestd.wire.rows import Row, Usage

# Each with its rows.
Tests = Sequence[tuple[TestRow, Sequence[Row]]]

# The sections that follow the header, with their brackets. All but the first two are left out when empty.
_SECTIONS = {"results": b"[]", "tests": b"[]", "cases": b"[]", "runner_messages": b"[]", "traces": b"{}"}


def _indented(value: object, depth: int) -> bytes:
    """Safe to print too, as `check --json` does."""
    return inert_json(msgspec.json.format(msgspec.json.encode(value), indent=2)).replace(b"\n", b"\n" + b"  " * depth)


def _members(container: object) -> bytes:
    """What stands between the brackets of a top-level array or object."""
    return _indented(container, 1)[1:-1].rstrip()


class Part(Struct):
    """Some tests and traces, laid out. Any process can make one."""

    sections: dict[str, bytes]
    tests: int
    statuses: Counter[str]
    # Not summed yet, so that the total's last digit does not depend on where the parts were cut.
    costs: list[float]
    duration_ms: int


def lay_out(tests: Tests, traces: Mapping[str, bytes]) -> Part:
    """Fills in each row's test, and what follows for a test from its rows."""
    results: list[Row] = []
    entries = []
    for test, rows in tests:
        for row in rows:
            row.test_id, row.file, row.line = test.test_id, test.file, test.line
        results += rows
        test.not_evaluated_reasons = tuple(dict.fromkeys([row.reason for row in rows if row.reason]))
        # Other readers need these members even when they are empty.
        always = {"test_id": test.test_id, "name": test.name, "file": test.file, "line": test.line}
        ids = list(dict.fromkeys([row.assertion_id for row in rows]))
        allowed = replace(test, case=None, message=None) if test.case or test.message else test
        entries.append({**always, **msgspec.to_builtins(allowed), "assertion_ids": ids})
    cases = [test.case for test, _ in tests if test.case]
    messages = [RunnerMessage(test.test_id, test.message) for test, _ in tests if test.message]
    embedded = {key: msgspec.Raw(trace) for key, trace in traces.items()}
    return Part(
        dict(zip(_SECTIONS, map(_members, (results, entries, cases, messages, embedded)), strict=True)),
        len(entries),
        Counter([row.status for row in results]),
        [row.cost for row in results if row.cost],
        sum([row.duration_ms for row in results]),
    )


def is_report(path: Path) -> bool:
    """Whether the file starts as every report that is written here does. Raises OSError."""
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(b'{"report_version":')


class _Section:
    """One top-level array or object."""

    def __init__(self, spool: Spool, brackets: bytes) -> None:
        self.is_empty = True
        self.spool = spool
        self._brackets = brackets

    def add(self, members: bytes) -> None:
        if members:
            self.spool.append(members if self.is_empty else b"," + members)
            self.is_empty = False

    def copy_to(self, file: IO[bytes]) -> None:
        file.write(self._brackets[:1])
        self.spool.seek(0)
        shutil.copyfileobj(self.spool, file, MIB)
        file.write((b"" if self.is_empty else b"\n  ") + self._brackets[1:])


class ReportWriter(ExitStack):
    """Collects tests inside a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.timestamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.simulated = False
        self.budget_exceeded = False
        self.usage = Usage()
        self.replay: ReplayTotals | None = None
        # Further top-level members, which the format allows.
        self.extras: dict[str, object] = {}
        self._statuses: Counter[str] = Counter()
        self._tests = 0
        self._cost = 0.0
        self._duration_ms = 0
        self._sections = {name: _Section(self.enter_context(Spool()), brackets) for name, brackets in _SECTIONS.items()}

    def add_part(self, part: Part) -> None:
        for name, members in part.sections.items():
            self._sections[name].add(members)
        self._tests += part.tests
        self._statuses.update(part.statuses)
        self._duration_ms += part.duration_ms
        for cost in part.costs:
            self._cost += cost

    def save(self, path: Path, tests_collected: int | None = None) -> None:
        with replacing(path) as file:
            self.write(file, tests_collected)

    def write(self, file: IO[bytes], tests_collected: int | None = None) -> None:
        for section in self._sections.values():
            if section.spool.fault:
                raise FileProblem(f"there is no report, because {section.spool.fault}")
        header = {
            "report_version": 2,
            "timestamp": self.timestamp,
            "id_scheme": 2,
            "effect_world_excluded": True,
            "simulated": self.simulated,
            "budget_exceeded": self.budget_exceeded,
            "summary": {
                "total": self._statuses.total(),
                "passed": self._statuses["pass"],
                **{status: self._statuses[status] for status in ("soft_fail", "hard_fail", "not_evaluated")},
                "usage": self.usage,
                **({"replay": self.replay} if self.replay else {}),
            },
            "tests_collected": self._tests if tests_collected is None else tests_collected,
            "total_cost": self._cost,
            "total_duration_ms": self._duration_ms,
            **self.extras,
        }
        file.write(_indented(header, 0).removesuffix(b"\n}"))
        for name, section in self._sections.items():
            if not section.is_empty or name in ("results", "tests"):
                file.write(f',\n  "{name}": '.encode())
                section.copy_to(file)
        file.write(b"\n}\n")
