"""Searching, grouping, changes, projects and reviews, through the one class that every surface uses."""

import json
import random
from contextlib import closing
from typing import get_type_hints

import msgspec
import pytest

from attestd.gate.report import parse_report
from attestd.results.access import Results
from attestd.results.archive import Filters, Group
from attestd.results.origin import Origin
from attestd.results.reviews import WHOLE_RESULT, Target
from attestd.results.submissions import NewReview
from attestd.store.history import History
from attestd.store.sqlite import SqliteDatabase
from attestd.wire.rows import Row
from tests.gate.reports import case, place, report, row
from tests.results.runs import run_of

GENERATED = "a2_" + "0" * 32


class Recorder(Results):
    def add(self, document, project="shop"):
        run_id = f"run-{len(self.runs(1000))}"
        self.import_report(parse_report(json.dumps(document).encode()), run_id, Origin(project, "main", "1a2b3c4d5e"))
        return run_id

    def names(self, run_id, **filters):
        return [result.name for result in self.search(run_id, Filters(**filters), 100).results]

    def review(self, result_id, verdict, metric=None, author="Ann"):
        target = Target("metric", metric) if metric else WHOLE_RESULT
        return self.add_review(result_id, NewReview(verdict, "the judge was harsh", target, author))

    def flips(self):
        return {(test.results[0].project, test.changes) for test in self.unsteady_tests()}


@pytest.fixture
def archive(cache_dir):
    with closing(SqliteDatabase(cache_dir / "attestd.db")) as store:
        yield Recorder(store, "")


def tests_with(**rows):
    tests = {
        name: case(name, "failed" if any(each["status"] == "hard_fail" for each in own) else "passed")
        for name, own in rows.items()
    }
    return report([each | place(tests[name]) for name, own in rows.items() for each in own], tests.values())


tests_with.__test__ = False


def test_filters_and_groups(archive):
    polite = row(GENERATED, "hard_fail", label="is polite", explanation="100% GROẞ")
    run = archive.add(
        tests_with(
            ok=[row()], rude=[polite], both=[polite, row("cost", "hard_fail")], unknown=[row("cost", "not_evaluated")]
        )
    )
    assert archive.names(run) == ["rude", "both", "unknown", "ok"]
    assert archive.groups(run) == [Group("cost", 2), Group("is polite", 2)]
    assert archive.names(run, assertion="cost") == ["both", "unknown"]
    assert archive.names(run, assertion="cost", status="error") == ["unknown"]
    assert archive.names(run, name="RUDE") == ["rude"]
    assert archive.names(run, name="polite") == archive.names(run, text="_%") == archive.names(run, text="\0") == []
    assert archive.names(run, text="0% groß") == ["rude", "both"]

    archive.review(archive.search(run, Filters(), 1).results[0].id, "pass", "Is polite")
    assert archive.names(run, reviewed=True) == archive.names(run, text="harsh") == ["rude"]
    assert archive.names(run, reviewed=False) == ["both", "unknown", "ok"]
    assert archive.groups(run) == [Group("cost", 2), Group("is polite", 1)]


def test_pages_of_any_size_give_each_match_once(archive, monkeypatch):
    chance = random.Random(1)
    statuses = chance.choices(["Pass", "Fail", "Error"], k=40)
    run = archive.add(run_of(*statuses))
    monkeypatch.setattr("attestd.store.results.MOST_EXAMINED", 4)
    for limit, name in [(1, ""), (statuses.count("Fail"), ""), (2, "test_1"), (50, "7")]:
        found, start = [], ""
        while start is not None:
            page = archive.search(run, Filters(name=name), limit, start)
            assert len(page.results) <= limit
            found, start = found + [result.name for result in page.results], page.next
        in_order = sorted(range(40), key=lambda n: ["Fail", "Error", "Pass"].index(statuses[n]))
        assert found == [f"test_{n}" for n in in_order if name in f"test_{n}"]


def test_changes_are_against_the_projects_run_of_the_same_tests(archive):
    first = archive.add(run_of("Pass", "Fail", "Fail", "Pass", "Pass"))
    archive.add(run_of("Fail", "Pass", "Pass", "Fail", "Fail"), "another")
    archive.add(run_of("Fail", prefix="unrelated_"))
    run = archive.add(run_of("Fail", "Pass", "Fail", "Pass", "Error", "Fail"))
    changes = archive.changes(run)
    assert (changes.before.test_run_id, len(changes.broken), len(changes.fixed)) == (first, 2, 1)
    assert archive.names(run, change="broken") == ["test_0", "test_4"]
    assert archive.names(run, change="fixed") == ["test_1"]
    assert archive.changes(first).before is None
    assert archive.projects() == ["another", "shop"]
    assert archive.run("latest", "another").title == "another · main · 1a2b3c4"


def test_each_suite_has_its_own_trend(archive):
    for file in "tests/a.py", "tests/b.py", "tests/a.py":
        test = case(file=file)
        archive.add(report([row(**place(test))], [test]))
    assert [(trend.suite, len(trend.runs)) for trend in archive.trends()] == [("tests/a.py", 2), ("tests/b.py", 1)]


def test_neither_a_review_nor_another_project_nor_another_check_makes_a_test_flaky(archive):
    passing, failing = row("a", spec_hash="1"), row("a", "hard_fail", spec_hash="1")
    archive.add(tests_with(one=[passing]))
    archive.add(tests_with(one=[failing]), "another")
    archive.add(tests_with(one=[failing | {"spec_hash": "2"}]))
    archive.add(tests_with(one=[passing, row("b", "hard_fail")]))
    reviewed = archive.add(tests_with(one=[passing]))
    archive.review(archive.search(reviewed, Filters(), 1).results[0].id, "fail")
    archive.add(tests_with(one=[passing]))
    assert not any(changes > 1 for _, changes in archive.flips())

    # It stops at its first failure, and so evaluates fewer checks.
    for rows in [passing, row("c")], [failing], [passing, row("c")]:
        archive.add(tests_with(one=rows), "flaky")
    assert ("flaky", 2) in archive.flips()


def test_a_review_sent_twice_is_one_and_its_undo_has_its_own_author(archive):
    [result] = archive.search(archive.add(run_of("Fail")), Filters(), 1).results
    assert archive.review(result.id, "pass") == archive.review(result.id, "pass")
    [undone] = archive.undo_reviews(result.id, "last", "Bo")
    assert (undone.user.name, undone.undone_by, archive.result(result.id).status) == ("Ann", "Bo", "Fail")


def test_a_metrics_review_under_one_of_the_whole_result_says_so(archive):
    [result] = archive.search(archive.add(run_of("Fail")), Filters(), 1).results
    whole = archive.review(result.id, "fail")
    assert whole.review_id in archive.review(result.id, "pass", "a").notice
    archive.undo_reviews(result.id, whole.review_id, "Ann")
    assert (archive.result(result.id).status, archive.result(result.id).review_notice) == ("Pass", None)


def test_a_stored_run_is_its_report_again(archive):
    document = tests_with(
        one=[row("a", "hard_fail", trial=1, score=0.25), row("a", trial=2)],
        two=[row("b", "not_evaluated"), row("c", explanation="holds", actual="1", label="is 1")],
    )
    sent, back = parse_report(json.dumps(document).encode()), archive.report(archive.add(document))
    assert back.results == sent.results
    assert [(test.test_id, test.outcome) for test in back.tests] == [
        (test.test_id, test.outcome) for test in sent.tests
    ]


def test_every_offending_step_and_every_trace_can_be_reached_from_afar(archive):
    trace = {"steps": [{"type": "tool_call", "name": "pay", "result": {"text": "x" * 5000}}] * 300}
    marks = {"trace_node_path": "steps[1]", "other_paths": [f"steps[{n}]" for n in range(50, 300, 50)]}
    rows = [row("a", "hard_fail", trial=n + 1, trace_id=f"t{n}", **marks) for n in range(7)]
    archive.add(tests_with(one=[row("a", trace_id="t0")]) | {"traces": {"t0": trace}})
    run = archive.add(tests_with(one=rows) | {"traces": {f"t{n}": trace for n in range(7)}})
    [result] = archive.search(run, Filters(), 1).results
    [cut], [whole] = (archive.timelines(result.id, 6, 5, whole) for whole in (False, True))
    assert sum(bool(moment.marks) for moment in cut.moments) == 6
    assert cut.moments[0].is_cut
    assert (len(whole.moments), whole.moments[0].texts["result"].count("x")) == (301, 5001)

    questions = {"timelines": [result.id], "last_passing": [result.id], "digest": [run], "report": [run]}
    for name, arguments in (questions | {"unsteady_tests": [], "trends": [], "history": [result.test_key]}).items():
        answer, shape = getattr(archive, name)(*arguments), get_type_hints(getattr(archive, name))["return"]
        assert answer
        assert msgspec.json.decode(msgspec.json.encode(answer), type=shape) == answer


def test_scores_stay_in_their_project(archive):
    with closing(History(archive._store, 2, 30, pytest.fail)) as history:
        for project, score in [("shop", 0.9), *[("blog", 0.1)] * 5]:
            history.record("", project, "t", [Row("a", "pass", score, "", 0, 0, "llm_judge")])
    assert [history.accepted_scores("", project, "a", 9) for project in ("shop", "blog", "new")] == [
        [0.9],
        [0.1] * 2,
        [],
    ]
