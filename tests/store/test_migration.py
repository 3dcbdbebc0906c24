"""A store that the code of commit 7b3ac0c writes, here and now, opens whole in format 2."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from attestd.results.access import Results
from attestd.results.archive import Filters, Group
from attestd.settings import Settings
from attestd.store.history import History
from attestd.store.opening import open_store
from attestd.wire.rows import Row
from tests.support.engine import isolated_environment

WRITES = """
from attestd.cli import baseline, check, results
check.main(["runs.jsonl", "--suite", "suite.json", "--report", "report.json"])
for _ in range(2):
    results.main(["review", "2", "--status", "pass", "--comment", "Überstimmt", "--author", "Ann"])
baseline.main(["pin", "--tag", "main", "--report", "report.json"])
"""
TABLES = "baselines history ledger model_cache result_totals result_runs result_recordings result_traces results"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_nothing_is_lost(database, released, request, cache_dir, tmp_path):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else ""
    spec = {"target": "output.message", "check": "contains", "value": "yes"}
    (tmp_path / "suite.json").write_text(
        json.dumps({"assertions": [{"assertion_id": "agrees", "type": "content", "spec": spec}]})
    )
    records = [
        {"id": f"r{n}", "messages": [{"role": "assistant", "content": "no" if n % 3 else "yes"}]} for n in range(600)
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    environment = isolated_environment(cache_dir, ATTEST_STORE_URL=url, ATTEST_REPORT_TRACES=1, PYTHONPATH=released)
    subprocess.run([sys.executable, "-c", WRITES], cwd=tmp_path, env=environment, check=True, stdout=subprocess.DEVNULL)

    def contents():
        db = (
            psycopg.connect(url, options="-c search_path=attestd") if url else sqlite3.connect(cache_dir / "attestd.db")
        )
        with closing(db):
            return {name: db.execute(f"SELECT * FROM {name} ORDER BY 1, 2, 3").fetchall() for name in TABLES.split()}, [
                version for (version,) in db.execute("SELECT version FROM store_format ORDER BY 1")
            ]

    before, versions = contents()
    assert (versions, len(before["baselines"]), len(before["history"]), len(before["result_traces"])) == (
        [1],
        1,
        600,
        600,
    )
    with closing(open_store(Settings.from_environment(environment))) as store:
        results = Results(store, "")
        assert results.groups("latest") == [Group("agrees", 399)]
        after, versions = contents()
        assert versions == [1, 2]
        for name, rows in before.items():
            assert [new[: len(old)] for old, new in zip(rows, after[name], strict=True)] == rows

        for filters in Filters(reviewed=True), Filters(text="überstimmt"), Filters(name="::R1#"):
            assert [result.id for result in results.search("latest", filters, 9).results] == [2]
        assert results.timelines(600)[0].moments[-1].marks == ["agrees"]
        assert results.report("latest").summary.hard_fail == 400
        assert len(results.undo_reviews(2, "last", "Bo")) == 2
        assert results.result(2).status == "Fail"

        with closing(History(store, 1000, 30, pytest.fail)) as history:
            assert len(history.accepted_scores("", "shop", "agrees", 999)) == 200
            history.record("", "shop", "t", [Row("agrees", "pass", 1.0, "", 0, 0, "content")])
            assert [len(history.accepted_scores("", name, "agrees", 999)) for name in ("shop", "blog")] == [201, 0]
