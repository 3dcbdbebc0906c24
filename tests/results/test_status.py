"""From a report's rows to metrics and a status."""

import json

import pytest

from attestd.gate.report import parse_report
from attestd.results.archive import Archive, Filters
from attestd.results.recording import NO_TEST, Recording
from attestd.store.sqlite import SqliteDatabase
from tests.gate.reports import case, place, report, row, trials


@pytest.fixture
def stored(tmp_path):
    store = SqliteDatabase(tmp_path / "attestd.db")

    def record(document, owner="me"):
        recording = Recording()
        recording.add_report(parse_report(json.dumps(document).encode()))
        recording.save(store, owner, "test", None)
        with store.read() as db:
            return Archive(db, owner).find(Filters(), 100).results[::-1]

    yield record
    store.close()


def one_test(outcome, *rows, **members):
    test = case(outcome=outcome, **members)
    return report([{**each, **place(test)} for each in rows], [test])


@pytest.mark.parametrize(
    ("outcome", "statuses", "expected", "metrics", "not_evaluated"),
    [
        ("passed", ["pass", "pass"], "Pass", {"a0": True, "a1": True}, []),
        ("passed", ["soft_fail"], "Pass", {"a0": True}, []),
        ("failed", ["pass", "hard_fail"], "Fail", {"a0": True, "a1": False}, []),
        ("passed", ["hard_fail"], "Fail", {"a0": False}, []),
        ("failed", ["hard_fail", "not_evaluated"], "Fail", {"a0": False}, ["a1"]),
        ("passed", ["pass", "not_evaluated"], "Error", {"a0": True}, ["a1"]),
        ("skipped", ["not_evaluated"], "Error", {}, ["a0"]),
        ("failed", ["not_evaluated"], "Error", {}, ["a0"]),
        ("passed", ["never heard of it"], "Error", {}, ["a0"]),
        ("failed", ["pass"], "Fail", {"a0": True, "test_runner": False}, []),
    ],
)
def test_status(stored, outcome, statuses, expected, metrics, not_evaluated):
    [result] = stored(one_test(outcome, *(row(f"a{n}", status) for n, status in enumerate(statuses))))
    assert result.status == expected
    assert {name: metric["is_successful"] for name, metric in result.metrics.items()} == metrics
    assert list(result.not_evaluated) == not_evaluated


def test_metrics_have_the_documented_shape(stored):
    judged = row(
        "tone", "soft_fail", type="llm_judge", layer=6, score=0.65, expected="score >= 0.7", explanation="curt"
    )
    [result] = stored(one_test("passed", judged, row("exact", layer=4, score=1), duration_ms=1230))
    assert result.test_metrics["execution_time"] == 1.23
    assert result.metrics["exact"] == {"is_successful": True, "score": 1, "threshold": 1, "reason": ""}
    wanted = {"is_successful": True, "score": 0.65, "threshold": 0.7, "reason": "curt", "soft_failure": True}
    assert result.metrics["tone"].items() >= wanted.items()


@pytest.mark.parametrize(
    ("outcome", "passes", "trial", "expected"),
    [("passed", 4, 1, "Pass"), ("failed", 4, 1, "Fail"), ("passed", 4, None, "Fail"), ("passed", 0, 1, "Fail")],
)
def test_repeated_evaluations_are_one_metric(stored, outcome, passes, trial, expected):
    [result] = stored(one_test(outcome, *trials("a", passes, 5, trial=trial)))
    assert result.status == expected
    [metric] = result.metrics.values()
    assert (metric["passes"], metric["evaluated"], "soft_failure" in metric) == (passes, 5, expected == "Pass")


def test_the_runners_metric_replaces_no_assertion(stored):
    [result] = stored(one_test("failed", row("test_runner")))
    assert [metric["is_successful"] for metric in result.metrics.values()] == [True, False]


def test_no_failed_row_is_lost_for_want_of_its_test(stored):
    rows = [row("a", "hard_fail"), row("b", "hard_fail"), row("c", "hard_fail", **place(case("gone")))]
    found = stored(report(rows, [case("lists_a", "failed", assertion_ids=["a"]), case("plain")]))
    assert [(result.name, result.status) for result in found] == [
        ("lists_a", "Fail"),
        (NO_TEST, "Fail"),
        ("tests/test_x.py::gone", "Fail"),
    ]


def test_owners_are_kept_apart(stored):
    document = one_test("passed", row())
    assert [result.id for result in stored(document, "ann")] == [1]
    assert [result.id for result in stored(document, "bob")] == [2]
