"""Large writes, cut into the shortest turns, and what others see and do between those."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from attestd.gate.report import parse_report
from attestd.results.archive import Archive, Filters
from attestd.results.recording import Recording
from attestd.results.retention import KEEP_ALL, Retention
from attestd.settings import Settings
from attestd.store import history, long_write, result_drafts
from attestd.store.database import StoreError, insert_many
from attestd.store.ledger import Amount, Cap, Ledger
from attestd.store.model_cache import ModelCache
from attestd.store.results import key_of
from attestd.store.sqlite import SqliteDatabase
from attestd.wire.limits import MIB
from attestd.wire.rows import Row
from tests.gate.reports import save
from tests.results.runs import query, run_of, stored_runs
from tests.support.engine import isolated_environment

LARGE = 3 * long_write.SLICE_ROWS
TABLES = "results", "result_traces", "result_recordings", "result_runs"
DIES_IN_A_GAP = """
import os, signal, sys
from attestd.cli.results import main
from attestd.store import long_write
long_write.HOLD_S = 0
long_write.time.sleep = lambda seconds: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.fixture
def shared(cache_dir):
    with closing(SqliteDatabase(cache_dir / "attestd.db")) as store:
        yield store


@pytest.fixture
def turns(monkeypatch):
    """Sets what happens in each gap of a long write, but not in the gaps of that."""

    def between(work):
        def gap(seconds):
            clock.sleep = lambda seconds: None
            seen.append(work())
            clock.sleep = gap

        seen, clock = [], SimpleNamespace(monotonic=time.monotonic, sleep=gap)
        monkeypatch.setattr(long_write, "time", clock)
        monkeypatch.setattr(long_write, "HOLD_S", 0)
        return seen

    return between


def record(store, run_id, size=LARGE, status="Fail", retention=KEEP_ALL):
    recording = Recording()
    document = run_of(*[status] * size, traces={str(number): {} for number in range(size)})
    recording.add_report(parse_report(json.dumps(document).encode()))
    return recording.save(store, "", "test", run_id, retention).added


def shown(store):
    """The sizes of the runs. Every other way to ask must agree."""
    with store.read() as db:
        archive = Archive(db, "")
        runs = {run.test_run_id: run.total for run in archive.run_summaries(10)}
        assert {name: len(archive.find(Filters(), 10_000, name).results) for name in runs} == runs
        assert len(archive.find(Filters(), 10_000).results) == archive.totals().total == sum(runs.values())
        first_test = archive.results.history("", key_of("tests/test_x.py::test_0"), 10)
        assert {found.run_id for found in first_test} == runs.keys()
        return runs


def rows_left(cache_dir):
    return [query(cache_dir, f"SELECT count(*) FROM {table}")[0][0] for table in TABLES]


@pytest.mark.parametrize(("run_id", "after"), [("new", {"old": 1, "new": LARGE}), ("old", {"old": LARGE + 1})])
def test_a_large_run_leaves_the_lock_free_and_appears_whole(shared, turns, run_id, after):
    record(shared, "old", 1, "Pass")
    seen = turns(lambda: (Ledger(shared, "").reserve({"run": Cap(100)}, Amount(1)), shown(shared)))
    record(shared, run_id)
    assert (seen, shown(shared)) == ([(None, {"old": 1})] * 4, after)


def test_a_large_run_is_pruned_at_once_and_deleted_in_turns(shared, turns, cache_dir, monkeypatch):
    record(shared, "old")
    seen = turns(lambda: shown(shared))
    record(shared, "new", 1, retention=Retention(max_runs=1))
    assert len(seen) > 3
    assert (seen, rows_left(cache_dir)) == ([{"new": 1}] * len(seen), [1] * 4)


def test_a_recording_that_two_store_at_once_is_kept_once(shared, turns, cache_dir):
    added = turns(lambda: record(shared, "run"))
    assert (record(shared, "run"), sum(added)) == (0, LARGE)
    assert (shown(shared), rows_left(cache_dir)) == ({"run": LARGE}, [LARGE, LARGE, 1, 1])


def test_a_recording_outlives_the_pruning_of_the_run_that_it_joins(shared, turns, cache_dir, monkeypatch):
    record(shared, "run", 1, "Pass")
    seen = turns(lambda: seen or (record(shared, "other", 1, retention=Retention(max_runs=1)), shown(shared)))
    record(shared, "run", retention=Retention(max_runs=1))
    assert seen[0] == (1, {"other": 1})
    assert shown(shared) == stored_runs(cache_dir) == {"run": LARGE}


def test_a_killed_recording_is_never_seen_and_is_swept(shared, cache_dir, tmp_path, store_variables, monkeypatch):
    report = save(tmp_path / "report.json", run_of(*["Fail"] * LARGE))
    command = [sys.executable, "-c", DIES_IN_A_GAP, "import", report, "--run", "run"]
    assert subprocess.run(command, env=isolated_environment(cache_dir, **store_variables)).returncode == -signal.SIGKILL
    assert (shown(shared), rows_left(cache_dir)[0]) == ({}, long_write.SLICE_ROWS)
    assert (record(shared, "run"), shown(shared)) == (LARGE, {"run": LARGE})
    monkeypatch.setattr(result_drafts, "_ABANDONED_S", 0)
    Retention().prune(shared, "")
    assert (shown(shared), rows_left(cache_dir)) == ({"run": LARGE}, [LARGE, LARGE, 1, 1])


def test_a_recording_that_was_taken_for_abandoned_fails_whole(shared, turns, cache_dir, monkeypatch):
    monkeypatch.setattr(result_drafts, "_ABANDONED_S", 0)
    turns(lambda: record(shared, "other", 1))
    with pytest.raises(StoreError, match="given up"):
        record(shared, "run")
    assert (shown(shared), rows_left(cache_dir)) == ({"other": 1}, [1] * 4)


def test_a_fault_in_a_later_turn_leaves_nothing(shared, turns, cache_dir, monkeypatch):
    def fail(*arguments):
        raise StoreError("the disk is full")

    turns(lambda: None)
    monkeypatch.setattr("attestd.store.result_traces.TraceTable.add", fail)
    with pytest.raises(StoreError, match="full"):
        record(shared, "run")
    assert rows_left(cache_dir) == [0] * 4


def test_a_long_write_that_waited_for_another_holds_the_lock_briefly(monkeypatch):
    now, parts, waits = [0.0], [], iter([0, 0.3, 0, 0])

    @contextmanager
    def write():
        now[0] += next(waits)
        parts.append(0)
        yield

    monkeypatch.setattr(long_write, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=lambda seconds: None))
    with long_write.LongWrite(SimpleNamespace(write=write)) as db:
        for _ in db.paced(range(8)):
            now[0] += long_write.HOLD_S * 0.4
            parts[-1] += 1
    assert parts == [3, 1, 3, 1]


def test_a_cache_shrinks_by_steps_and_is_cleared_in_turns(shared, turns):
    roomy, tight = (ModelCache(shared, Settings(embedding_cache_max_mb=mb), "", "embedding") for mb in (9, 1))
    for number in range(128):
        roomy.put(str(number), bytes(MIB // 32 - 256))
    tight.put("new", bytes(MIB // 32 - 256))
    assert tight.stats().bytes == 3 * MIB
    seen = turns(lambda: tight.stats().bytes // MIB)
    assert (tight.clear(), seen) == (96, [2, 1, 0])


def test_history_is_pruned_a_turn_at_a_time_and_wholly_by_the_end(shared, cache_dir, monkeypatch):
    with shared.write() as db:
        rows = [
            ("", key_of("p"), name, "t", "content", 1.0, "pass", at) for name, at in [("old", 0.0), ("a", time.time())]
        ]
        insert_many(db, "history", history._COLUMNS, [row for row in rows for _ in range(LARGE)])
    for name, value in {"HOLD_S": 0, "GAP_S": 0, "_PRUNE_IDS": 1, "_FLUSH_INTERVAL_S": 600}.items():
        monkeypatch.setattr(history, name, value)
    with closing(history.History(shared, 2, 30, pytest.fail)) as kept:
        kept.record("", "p", "t", [Row("a", "pass", 0.5, "", 0, 0, "content")])
        kept.flush()
        assert query(cache_dir, "SELECT count(*) FROM history") == [(2 * LARGE + 1 - long_write.SLICE_ROWS,)]
    assert query(cache_dir, "SELECT score FROM history ORDER BY seq") == [(1.0,), (0.5,)]
