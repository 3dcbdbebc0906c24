"""A full disk, no home, a locked store and a sudden end. Verdicts still come, and what was stored stays."""

import json
import resource
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from tests.daemon.support import eventually
from tests.gate.reports import report, row, save
from tests.support.engine import BIN, EngineProcess, batch_params, isolated_environment, request_line
from tests.support.traces import run, says

WIDE = [says("lyon")] * 1000


def limit_files(process, size):
    """Writes past this size fail, as on a full disk."""
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def stored_rows(cache_dir):
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return store.execute("SELECT count(*) FROM history").fetchone()[0]


def save_history(engine):
    assert "result" in engine.exchange(request_line("query_drift", {"assertion_id": "c0"}))


def test_history_waits_out_a_full_disk(start_engine, cache_dir):
    engine = start_engine()
    engine.rows(run(), *WIDE)
    save_history(engine)
    limit_files(engine.process, 1000)
    assert set(engine.outcomes(run(), *WIDE)) == {"pass"}
    assert engine.error("query_drift", {"assertion_id": "c0"})["code"] == 3001
    limit_files(engine.process, resource.RLIM_INFINITY)
    engine.finish()
    assert stored_rows(cache_dir) == 2 * len(WIDE)


def test_a_full_disk_leaves_no_half_contract(start_engine, tmp_path):
    engine = start_engine(ATTEST_CONTRACTS_DIR=tmp_path / "contracts")
    engine.rows(run(), says("first"))
    limit_files(engine.process, 1000)
    assert engine.error("evaluate_batch", batch_params(run(), *WIDE))["code"] == 3001
    engine.rows(run(), says("last"))
    [file] = (tmp_path / "contracts").iterdir()
    assert [json.loads(line)["assertion"]["spec"]["value"] for line in file.read_text().splitlines()] == [
        "first",
        "last",
    ]


def test_a_full_disk_keeps_the_baseline_and_leaves_no_report_to_pass(attestd, tmp_path, cache_dir):
    def on_full_disk(*arguments):
        command = ["sh", "-c", 'ulimit -f 64; exec "$@"', "sh", BIN / "attestd", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=isolated_environment(cache_dir), capture_output=True)
        assert done.returncode > 0
        assert done.stderr
        assert b"Traceback" not in done.stderr

    save(tmp_path / "report.json", report([row()]))
    save(tmp_path / "large.json", report([row(f"check-{n}") for n in range(5000)]))
    record = {"trace": run(), "assertions": [{"type": kind, "spec": spec} for kind, spec in WIDE]}
    save(tmp_path / "runs.json", record)
    assert attestd("baseline", "pin", "--tag", "main", "--report", "report.json").returncode == 0
    pinned = attestd("baseline", "list").stdout
    on_full_disk("check", "runs.json", "--report", "report.json")
    on_full_disk("baseline", "pin", "--tag", "main", "--report", "large.json")
    assert not (tmp_path / "report.json").exists()
    assert attestd("baseline", "list").stdout == pinned
    assert not list(tmp_path.glob(".*.tmp"))


@pytest.mark.parametrize("home", ["/dev/null", "/proc", "/proc/nobody/home"])
def test_checks_need_no_home(tmp_path, home):
    env = isolated_environment(tmp_path, HOME=home)
    for name in ["ATTEST_CACHE_DIR", "XDG_CACHE_HOME"]:
        env.pop(name, None)
    engine = EngineProcess(env)
    engine.initialize()
    assert engine.outcomes(run(), says("lyon")) == ["pass"]
    assert home in engine.error("query_drift", {"assertion_id": "c0"})["message"]
    engine.finish()


def test_a_locked_store_holds_up_no_batch_and_loses_no_row(daemon, cache_dir):
    client = daemon.client()
    client.rows(run(), *WIDE)
    save_history(client)
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        for _ in range(5):
            assert set(client.outcomes(run(), *WIDE)) == {"pass"}
    daemon.stop()
    assert stored_rows(cache_dir) == 6 * len(WIDE)


def test_a_kill_in_mid_write_loses_only_unwritten_batches(start_engine, cache_dir):
    kept = 0
    journal = cache_dir / "attestd.db-wal"
    for _ in range(2):
        engine = start_engine()
        engine.rows(run(), *WIDE)
        save_history(engine)
        written = journal.stat().st_mtime_ns
        engine.rows(run(), *WIDE * 10)
        eventually(lambda written=written: journal.stat().st_mtime_ns != written)
        engine.kill()
        before, kept = kept, stored_rows(cache_dir)
        assert kept - before in (len(WIDE), 11 * len(WIDE))
