"""How tests fare from run to run."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from attestd.results.archive import Archive
from attestd.results.records import Result
from attestd.store.results import Sighting

# How many runs the trend, the flaky tests and a test's history look back.
WINDOW = 30
MOST_TESTS = 1000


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
    kind: str = ""
    caption: str = ""
    threshold: float | None = None

    @property
    def varies(self) -> bool:
        return len({point.score for point in self.points}) > 1


def unsteady_tests(archive: Archive) -> list[Unsteady]:
    """Most changes first. Errors say nothing about the agent, so they are no change."""
    by_test: dict[str, list[Sighting]] = {}
    for seen in archive.results.of_tests_with_both("Fail", "Pass", archive.runs.newest(WINDOW), MOST_TESTS):
        by_test.setdefault(seen.test_key, []).append(seen)
    found = []
    for results in by_test.values():
        verdicts = [seen.status for seen in results if seen.status != "Error"]
        changes = sum(earlier != later for earlier, later in pairwise(verdicts))
        found.append(Unsteady(results[-WINDOW:], changes, verdicts.count("Fail")))
    return sorted(found, key=lambda test: (-test.changes, test.results[0].test_id))


def score_history(results: Sequence[Result]) -> list[Series]:
    """One series for each scored metric of one test's results. Those that moved or failed come first."""
    by_name: dict[str, Series] = {}
    for position, result in enumerate(results):
        for name, metric in result.metrics.items():
            if (score := figure(metric.get("score"))) is not None:
                series = by_name.setdefault(name, Series(name))
                series.points.append(Point(position, result, score, metric["is_successful"]))
                series.kind, series.caption = str(metric.get("type") or ""), str(metric.get("reason") or "")
                series.threshold = figure(metric.get("threshold"))
    return sorted(by_name.values(), key=lambda series: (not series.varies, series.points[-1].successful))


def figure(value: object) -> float | None:
    """A metric that came through the API may hold anything."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e15 else None
