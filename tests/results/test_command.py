import sqlite3
from contextlib import closing

import pytest

from tests.gate.reports import case, place, report, row
from tests.results.runs import query, run_of, stored_runs

HOSTILE = "<img src=x onerror=alert(1)> | **b** [l](http://x) \x1b[31m\x00 @all"


def figures(stats):
    return [stats[name] for name in ("total", "passed", "failed", "errors")]


def test_importing_twice_adds_nothing_and_statistics_cover_all_runs_unless_filtered(imported, results):
    assert figures(results("stats")) == [0, 0, 0, 0]
    old = run_of("Pass", "Fail", "Error", "Pass", timestamp="2020-01-01T10:00:00Z")
    new = imported(run_of("Pass", timestamp="2020-02-01T10:00:00Z"))
    first = imported(old)
    assert (first["added"], imported(old)) == (4, {"run_id": first["run_id"], "added": 0})
    assert figures(results("stats")) == [5, 3, 1, 1]
    assert results("stats", "--run", first["run_id"]).items() >= {"pass_rate": 66.67, "state": "Partial"}.items()
    assert figures(results("stats", "--since", "2020-01-15")) == [1, 1, 0, 0]
    assert results("stats", "--run", "latest")["test_run_id"] == new["run_id"]
    assert [run["total"] for run in results("list", "--runs")] == [1, 4]
    assert [result["name"] for result in results("list", "--status", "FAILED")] == ["test_1"]
    assert [result["id"] for result in results("list", "--test", "tests/test_x.py::test_0")] == [2, 1]
    assert [result["id"] for result in results("list", "--limit", "2", "--before", "4")] == [3, 2]


def test_errors_stand_beside_every_pass_rate(imported, attestd):
    imported(run_of("Pass", "Error"))
    for arguments in ["stats"], ["show"], ["show", "--format", "markdown"], ["show", "--format", "html"]:
        assert "1 passed, 0 failed, 1 error; pass rate 100%" in attestd("results", *arguments).stdout


def test_statistics_read_the_stored_status_and_no_metric(imported, results, cache_dir):
    imported(run_of("Pass", "Fail"))
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db, db:
        db.execute("UPDATE results SET test_metrics = 'unreadable'")
    assert figures(results("stats")) == figures(results("stats", "--run", "latest")) == [2, 1, 1, 0]


def test_reviews_are_history_and_undo_back_to_the_original(imported, results, attestd):
    imported(run_of("Error"))
    assert results("review", 1, "--status", "pass", "--comment", "fine", "--author", "Ann")["status"] == "Pass"
    assert results("review", 1, "--status", "fail", "--comment", "no", "--author", "Bob")["status"] == "Fail"
    assert results("review", 1, "--undo")["last_review"]["user"] == {"name": "Ann"}
    assert "Pass (reviewed, was Error)" in attestd("results", "list").stdout
    undone = results("review", 1, "--undo", "all")
    assert (undone["status"], undone["test_reviews"]["reviews"]) == ("Error", [])
    assert [review["comments"] for review in undone["test_reviews"]["history"]] == ["fine", "no"]
    assert attestd("results", "show", 1).stdout.count("undone by") == 2


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["review", 1, "--status", "pass", "--comment", "x", "--metric", "b"], 1, "unknown metric 'b'"),
        (["review", 2, "--status", "pass", "--comment", "x", "--metric", "a"], 1, "was not evaluated"),
        (["review", 1, "--status", "pas", "--comment", "x"], 1, "did you mean 'pass'"),
        (["review", 1, "--status", "pass"], 1, "needs a comment"),
        (["review", 1, "--undo"], 1, "no review to undo"),
        (["review", 1, "--undo", "--metric", "a"], 2, "--undo takes"),
        (["show", 9], 1, "no result has the id 9"),
        (["show", "9" * 30], 1, "whole number"),
        (["stats", "--run", "nope"], 1, "no run has the id 'nope'"),
        (["stats", "--since", "yesterday"], 1, "not a date"),
        (["list", "--limit", "0"], 1, "from 1 to"),
        (["import", "absent.json"], 1, "cannot be read"),
    ],
)
def test_mistakes_are_named(imported, attestd, arguments, code, cause):
    imported(run_of("Fail", "Error"))
    done = attestd("results", *arguments, "--json")
    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr


def test_traces_are_stored_only_when_asked_for(imported, cache_dir):
    document = run_of("Fail", traces={"t": {"output": {"message": "private"}}})
    imported(document, "--run", "without")
    assert query(cache_dir, "SELECT count(*) FROM result_traces") == [(0,)]
    imported(document, "--run", "with", ATTEST_REPORT_TRACES=1)
    assert query(cache_dir, "SELECT count(*) FROM result_traces") == [(1,)]


def test_old_runs_are_pruned_and_reviewed_ones_never(imported, results, cache_dir):
    def add(name, **variables):
        imported(run_of("Fail", traces={"t": {}}), "--run", name, ATTEST_REPORT_TRACES=1, **variables)

    add("reviewed")
    results("review", 1, "--status", "pass", "--comment", "even when undone")
    results("review", 1, "--undo")
    for name in "abc":
        add(name, ATTEST_RESULTS_MAX_RUNS=2)
    assert stored_runs(cache_dir).keys() == {"reviewed", "b", "c"}
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db, db:
        db.execute("UPDATE result_runs SET stored_at = stored_at - 91 * 86400 WHERE run_id != 'c'")
    add("c")
    assert stored_runs(cache_dir).keys() == {"reviewed", "b", "c"}  # age alone deletes nothing
    add("d", ATTEST_RESULTS_MAX_AGE_DAYS=90)
    assert stored_runs(cache_dir).keys() == {"reviewed", "c", "d"}
    assert figures(results("stats")) == [3, 0, 3, 0]
    for table in "results", "result_traces", "result_recordings":
        assert query(cache_dir, f"SELECT count(*) FROM {table}") == [(3,)]


def test_users_text_stays_text(imported, attestd):
    test = case(HOSTILE, "failed")
    imported(report([row(HOSTILE, "hard_fail", explanation=HOSTILE, **place(test))], [test]), "--run", HOSTILE[:30])
    for arguments in ["list"], ["list", "--runs"], ["show"], ["show", 1]:
        printed = attestd("results", *arguments).stdout
        assert "<img" in printed
        assert printed.replace("\n", "").isprintable()
    html, markdown = (attestd("results", "show", "--format", name).stdout for name in ("html", "markdown"))
    assert html.count("&lt;img") == 4
    assert "<img" not in html + markdown
    assert r"\| \*\*b\*\* \[l\]" in markdown
