"""How tests fare from run to run."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestd.results.archive import Archive
from attestd.results.records import Result
from attestd.results.statistics import RunSummary
from attestd.store.results import Sighting

# How many runs the trend, the flaky tests and a test's history look back.
WINDOW = 30
MOST_TESTS = 1000


class Trend(Struct):
    project: str
    source: str
    suite: str
    # Oldest first.
    runs: list[RunSummary] = []


class Unsteady(Struct):
    """A test that has both passed and failed. One change is a break or a fix; more make it flaky."""

    results: list[Sighting]
    changes: int
    failures: int


class Point(Struct):
    # Which of the test's results it belongs to.
    position: int
    result: Result
    score: float
    successful: bool


class Series(Struct):
    name: str
    points: list[Point] = []
    title: str = ""
    kind: str = ""
    caption: str = ""
    threshold: float | None = None

    @property
    def varies(self) -> bool:
        return len({point.score for point in self.points}) > 1


def suite_trends(archive: Archive, project: str | None = None) -> list[Trend]:
    """The suites of the latest runs, the one that ran last first."""
    trends: dict[tuple[str, str, str], Trend] = {}
    for run in archive.run_summaries(10 * WINDOW, project):
        key = run.project, run.source, run.suite
        if len((trend := trends.setdefault(key, Trend(*key))).runs) < WINDOW:
            trend.runs.insert(0, run)
    return list(trends.values())


def unsteady_tests(archive: Archive, project: str | None = None) -> list[Unsteady]:
    """Most changes first. Errors say nothing about the agent, so they are no change, and neither is a review."""
    by_test: dict[tuple[str, str], list[Sighting]] = {}
    runs = archive.runs.newest(WINDOW, project=project)
    for seen in archive.results.of_tests_that_failed_and_passed(runs, MOST_TESTS):
        if project in (None, seen.project):
            by_test.setdefault((seen.project, seen.test_key), []).append(seen)
    found = []
    for results in by_test.values():
        if changes := max(map(_changes, _comparable_series(results)), default=0):
            shown = [replace(seen, test_metrics=b"") for seen in results[-WINDOW:]]
            found.append(Unsteady(shown, changes, sum(seen.status == "Fail" for seen in results)))
    return sorted(found, key=lambda test: (-test.changes, test.results[0].test_id))


class _Verdict(Struct):
    """What one recording found for a test. A check is its id and the hash of its spec."""

    passed: bool = True
    checks: set[tuple[str, str]] = set()
    failed: set[tuple[str, str]] = set()

    def is_comparable(self, other: "_Verdict") -> bool:
        """A test stops at its first failure, so a failed one may have evaluated only some of its checks."""
        if self.passed == other.passed:
            return self.checks <= other.checks or other.checks <= self.checks
        return self.failed <= other.checks and other.failed <= self.checks


def _comparable_series(results: Sequence[Sighting]) -> list[list[_Verdict]]:
    verdicts: dict[int, _Verdict] = {}
    for seen in (seen for seen in results if seen.status != "Error"):
        # Several records of one case in one file are one verdict, since their order means nothing.
        verdict = verdicts.setdefault(seen.recording or -seen.id, _Verdict())
        verdict.passed &= seen.status == "Pass"
        for name, metric in (msgspec.json.decode(seen.test_metrics).get("metrics") or {}).items():
            if metric.get("type") != "runner":
                verdict.checks.add(check := (name, str(metric.get("spec_hash"))))
                verdict.failed.update([] if metric["is_successful"] else [check])
    series: list[list[_Verdict]] = []
    for verdict in verdicts.values():
        if (own := next((each for each in series if each[-1].is_comparable(verdict)), None)) is None:
            series.append(own := [])
        own.append(verdict)
    return series


def _changes(series: list[_Verdict]) -> int:
    return sum(earlier.passed != later.passed for earlier, later in pairwise(series))


def score_history(results: Sequence[Result]) -> list[Series]:
    """One series for each scored metric of one test's results. Those that moved or failed come first."""
    by_name: dict[str, Series] = {}
    for position, result in enumerate(results):
        for name, metric in result.metrics.items():
            if (score := figure(metric.get("score"))) is not None:
                series = by_name.setdefault(name, Series(name))
                series.points.append(Point(position, result, score, metric["is_successful"]))
                series.kind, series.caption = str(metric.get("type") or ""), str(metric.get("reason") or "")
                series.title, series.threshold = result.title(name), figure(metric.get("threshold"))
    return sorted(by_name.values(), key=lambda series: (not series.varies, series.points[-1].successful))


def figure(value: object) -> float | None:
    """A metric that came through the API may hold anything."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e15 else None
