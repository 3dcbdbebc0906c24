import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest

from attestd.store.baselines import Baselines
from attestd.store.sqlite import SqliteDatabase
from tests.gate.reports import report, row, save, trials

MIXED = report(
    [
        row("b", score=1, cost=0.25, duration_ms=1, type="llm_judge"),
        row("b", "soft_fail", score=0.5, cost=0.25, duration_ms=2),
        row("b", "not_evaluated", score=0.9, duration_ms=4),
        row("a", "not_evaluated"),
        *trials("c", 1, 2),
    ]
)


def pin(cli, document, tag="main"):
    return cli("baseline", "pin", "--tag", tag, "--report", document)


def shown(cli, tag="main"):
    return cli("baseline", "show", "--tag", tag).json["entries"]


def test_pin_list_show_delete(cli):
    assert cli("baseline", "list").json == []
    pinned = pin(cli, MIXED).json
    assert (pinned["tag"], pinned["assertion_count"]) == ("main", 3)
    assert datetime.fromisoformat(pinned["pinned_at"]).tzinfo

    totals = {"passed": 0, "soft_failed": 1, "hard_failed": 1, "total_cost": 0.5, "total_duration_ms": 7}
    assert cli("baseline", "list", "--json").json == [pinned | totals]
    assert [entry["status"] for entry in shown(cli)] == ["not_evaluated", "soft_fail", "hard_fail"]
    assert shown(cli)[1] == {
        "assertion_id": "b",
        "type": "llm_judge",
        "status": "soft_fail",
        "score": 0.75,
        "cost": 0.5,
        "duration_ms": 7,
        "passes": 1,
        "evaluated": 2,
        "not_evaluated": 1,
    }

    assert [cli("baseline", "delete", "--tag", "main").json["deleted"] for _ in range(2)] == [3, 0]
    assert cli("baseline", "show", "--tag", "main").code == 1


def test_a_pin_replaces_only_its_own_tag(cli):
    pin(cli, MIXED)
    pin(cli, MIXED, "other")
    cli("baseline", "pin", "--tag", "main", "--report", report([row("y")]), "--report", report([row("z")]))
    assert [entry["assertion_id"] for entry in shown(cli)] == ["y", "z"]
    assert len(shown(cli, "other")) == 3


def test_a_failed_pin_keeps_the_old_baseline(cli, cache_dir):
    pin(cli, MIXED)
    before = shown(cli)
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON baselines BEGIN SELECT RAISE(ABORT, 'disk is full'); END")

    for document, cause in [(report(), "nothing to pin"), ("absent", "cannot be read"), (report([row()]), "is full")]:
        result = pin(cli, document)
        assert (result.code, result.out) == (1, "")
        assert cause in result.err
        assert shown(cli) == before


def test_racing_pins_leave_one_whole_baseline(attestd, cli, tmp_path):
    def race(name):
        path = save(tmp_path / f"{name}.json", report([row(f"{name}{index}") for index in range(2000)]))
        return attestd("baseline", "pin", "--tag", "main", "--report", path).returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(race, "wxyz")) == [0] * 4
    initials = [entry["assertion_id"][0] for entry in shown(cli)]
    assert (len(initials), len(set(initials))) == (2000, 1)


def test_owners_are_kept_apart(cli, cache_dir):
    pin(cli, MIXED)
    with closing(SqliteDatabase(cache_dir / "attestd.db")) as store:
        others = Baselines(store, "someone else")
        assert (others.overviews(), others.document("main"), others.delete("main")) == ([], None, 0)
    assert len(shown(cli)) == 3


def test_an_exported_baseline_gates_in_another_store(cli, gate, tmp_path, monkeypatch):
    pin(cli, report([*trials("a", 18, 20), row("old", scope_id="t", spec_hash="1")]))
    current = report([*trials("a", 8, 20), row("new", scope_id="t", spec_hash="2")])
    expected = gate("regression: {}", current, "--baseline", "main").json
    assert cli("baseline", "export", "--tag", "main", "--out", "ci/main.json").json["assertion_count"] == 2
    text = (tmp_path / "ci/main.json").read_text()
    assert sum('"assertion_id"' in line for line in text.splitlines()) == 2

    monkeypatch.setenv("ATTEST_CACHE_DIR", str(tmp_path / "fresh"))
    assert cli("baseline", "import", "ci/main.json").json["tag"] == "main"

    assert gate("regression: {}", current, "--baseline", "main").json == expected
    assert cli("baseline", "export", "--tag", "main").out == text


def test_an_imported_entry_without_counts_is_one_run(cli):
    entries = [{"assertion_id": status, "status": status} for status in ("hard_fail", "not_evaluated", "pass")]
    cli("baseline", "import", {"tag": "old", "id_scheme": 2, "entries": entries}, "--tag", "main")
    counts = [(entry["passes"], entry["evaluated"], entry["not_evaluated"]) for entry in shown(cli)]
    assert counts == [(0, 1, 0), (0, 0, 1), (1, 1, 0)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"entries": []}, "has no entries"),
        ({"entries": [row(), row()]}, "more than one entry"),
        ({"entries": [row(passes=3, evaluated=2)]}, "more passes than evaluated"),
        ({"entries": [row(pases=3)]}, "unknown field `pases`"),
        ({"entries": [row(status="passed")]}, "$.entries[0].status"),
        ({"baseline_version": 2}, "baseline_version"),
        ({"tag": "a\0b"}, "printable"),
    ],
)
def test_a_damaged_file_is_not_imported(cli, change, cause):
    result = cli("baseline", "import", {"tag": "main", "id_scheme": 2, "entries": [row()]} | change)
    assert result.code == 1
    assert cause in result.err
    assert json.loads(cli("baseline", "list").out) == []


@pytest.mark.parametrize(
    "entry",
    [
        {"status": "pass", "evaluated": 40},
        {"status": "pass", "not_evaluated": 2},
        {"status": "hard_fail", "passes": 2, "evaluated": 2},
        {"status": "not_evaluated", "passes": 2, "evaluated": 2},
    ],
)
def test_an_imported_status_must_agree_with_its_counts(cli, entry):
    result = cli("baseline", "import", {"tag": "t", "id_scheme": 2, "entries": [{"assertion_id": "a", **entry}]})
    assert (result.code, f"assertion a is {entry['status']}, but" in result.err) == (1, True)
