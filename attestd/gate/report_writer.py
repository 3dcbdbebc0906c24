"""Writes report-v2, for `attestd check` and the pytest plugin alike.

Rows wait in temporary files, so memory does not grow with the run.
"""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from attestd.files import FileProblem, replacing
from attestd.store.spool import Spool
from attestd.wire.limits import MIB
from attestd.wire.rows import Usage

Json = Mapping[str, Any]
# Each with its rows.
Tests = Sequence[tuple[Json, Sequence[Json]]]


def _indented(value: object, depth: int) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).replace(b"\n", b"\n" + b"  " * depth)


def _members(container: Sequence[object] | Json) -> bytes:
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
    """A test has test_id, name, file, line and outcome. What follows from its rows is filled in here."""
    results, entries = [], []
    for test, rows in tests:
        place = {key: test[key] for key in ("test_id", "file", "line")}
        results += [{**row, **place} for row in rows]
        entry = {**test, "assertion_ids": list(dict.fromkeys([row["assertion_id"] for row in rows]))}
        if reasons := [row["reason"] for row in rows if "reason" in row]:
            entry["not_evaluated_reasons"] = list(dict.fromkeys(reasons))
        entries.append(entry)
    embedded = {key: msgspec.Raw(trace) for key, trace in traces.items()}
    return Part(
        {"results": _members(results), "tests": _members(entries), "traces": _members(embedded)},
        len(entries),
        Counter([row["status"] for row in results]),
        [cost for row in results if (cost := row.get("cost"))],
        sum([row.get("duration_ms", 0) for row in results]),
    )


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
    """Collects tests inside a `with` block. Rows are mappings in report-v2's own shape."""

    def __init__(self) -> None:
        super().__init__()
        self.simulated = False
        self.budget_exceeded = False
        self.usage = Usage()
        # Further top-level members, which the format allows.
        self.extras: dict[str, object] = {}
        self._statuses: Counter[str] = Counter()
        self._tests = 0
        self._cost = 0.0
        self._duration_ms = 0
        self._sections = {
            name: _Section(self.enter_context(Spool()), brackets)
            for name, brackets in {"results": b"[]", "tests": b"[]", "traces": b"{}"}.items()
        }
        self._trace_keys: dict[bytes, str] = {}
        self._trace_ids: Counter[str] = Counter()

    def add_test(self, test: Json, rows: Sequence[Json]) -> None:
        self.add_part(lay_out([(test, rows)], {}))

    def add_part(self, part: Part) -> None:
        for name, members in part.sections.items():
            self._sections[name].add(members)
        self._tests += part.tests
        self._statuses.update(part.statuses)
        self._duration_ms += part.duration_ms
        for cost in part.costs:
            self._cost += cost

    def add_trace(self, trace_id: str, trace: bytes) -> str:
        """Embeds a trace's JSON and returns the key for its rows' `trace_id`. Equal traces share a key."""
        digest = sha256(trace).digest()
        if digest not in self._trace_keys:
            key = trace_id = trace_id or f"trace-{len(self._trace_keys) + 1}"
            while key in self._trace_ids:
                self._trace_ids[trace_id] += 1
                key = f"{trace_id}#{self._trace_ids[trace_id]}"
            self._trace_ids[key] = 1
            self._trace_keys[digest] = key
            self.add_part(lay_out([], {key: trace}))
        return self._trace_keys[digest]

    def save(self, path: Path, tests_collected: int | None = None) -> None:
        with replacing(path) as file:
            self.write(file, tests_collected)

    def write(self, file: IO[bytes], tests_collected: int | None = None) -> None:
        for section in self._sections.values():
            if section.spool.fault:
                raise FileProblem(f"there is no report, because {section.spool.fault}")
        header = {
            "report_version": 2,
            "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "id_scheme": 2,
            "effect_world_excluded": True,
            "simulated": self.simulated,
            "budget_exceeded": self.budget_exceeded,
            "summary": {
                "total": self._statuses.total(),
                "passed": self._statuses["pass"],
                **{status: self._statuses[status] for status in ("soft_fail", "hard_fail", "not_evaluated")},
                "usage": self.usage,
            },
            "tests_collected": self._tests if tests_collected is None else tests_collected,
            "total_cost": self._cost,
            "total_duration_ms": self._duration_ms,
            **self.extras,
        }
        file.write(_indented(header, 0).removesuffix(b"\n}"))
        for name, section in self._sections.items():
            if not section.is_empty or name != "traces":
                file.write(f',\n  "{name}": '.encode())
                section.copy_to(file)
        file.write(b"\n}\n")
