"""A store, with its baseline, and a report that commit 7b3ac0c wrote. The files in format_1 never change."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

WRITTEN = Path(__file__).parent / "format_1"


def test_results_reviews_and_baseline_open_whole(attestd, cache_dir, tmp_path):
    cache_dir.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db:
        db.executescript((WRITTEN / "store.sql").read_text())
    report, policy = str(WRITTEN / "report.json"), tmp_path / "policy.yaml"
    policy.write_text("block_on_regression: true\ntests_failed: off\n")

    assert json.loads(attestd("results", "import", report, "--json").stdout) == {"run_id": "released", "added": 0}
    reviewed = json.loads(attestd("results", "show", "2", "--json").stdout)
    assert (reviewed["original_status"], reviewed["status"]) == ("Fail", "Pass")
    gate = attestd("policy", "evaluate", "--policy", str(policy), "--report", report, "--baseline", "main")
    assert gate.returncode == 0, gate.stderr
