import json
import sqlite3
import threading
import tracemalloc
from contextlib import closing

import msgspec
import pytest

from attestd.gate.report import parse_report
from attestd.results.recorded_report import RecordedReport, prepare
from attestd.results.recording import Recording
from attestd.settings import Settings
from attestd.store.database import StoreError
from attestd.store.sqlite import SqliteDatabase
from attestd.wire import report as report_format
from attestd.wire.rows import Row
from tests.gate.reports import case, place, report, row
from tests.results.runs import query, run_of, stored_runs
from tests.support.engine import request_line


def test_recordings_with_one_run_id_are_one_run_and_a_repeat_adds_nothing(start_engine, cache_dir):
    first, second = start_engine(ATTEST_RUN_ID="ci-7"), start_engine(ATTEST_RUN_ID="ci-7")
    shard = {"report": run_of("Pass", "Fail"), "source": "pytest"}
    assert first.result("record_run", shard) == {"run_id": "ci-7", "added": 2}
    assert second.result("record_run", {"report": run_of("Error", prefix="ts_"), "source": "vitest"})["added"] == 1
    assert second.result("record_run", shard) == {"run_id": "ci-7", "added": 0}
    assert query(cache_dir, "SELECT source, passed, failed, errors FROM result_runs") == [("pytest, vitest", 1, 1, 1)]
    assert first.result("record_run", {**shard, "run_id": "ci-8"})["added"] == 2


def test_shards_whose_tests_all_broke_before_evaluating_are_told_apart(start_engine, cache_dir):
    engine = start_engine(ATTEST_RUN_ID="r")
    for test in case("a", "failed"), case("b", "failed"):
        engine.result("record_run", {"report": report([], [test]), "also_used": [test["test_id"]]})
    assert query(cache_dir, "SELECT status FROM results") == [("Error",), ("Error",)]


def test_a_run_larger_than_a_line_is_stored_with_its_last_part(start_engine, cache_dir):
    engine, test = start_engine(), case()
    for part in range(3):
        rows = [row(f"a{part}", explanation="x" * 7_000_000, **place(test))]
        engine.result("record_run", {"report": report(rows), "part": part, "more": True})
        assert stored_runs(cache_dir) == {}
    assert engine.result("record_run", {"report": report([], [test]), "part": 3, "run_id": "big"})["added"] == 1
    [(metrics,)] = query(cache_dir, "SELECT test_metrics FROM results")
    assert list(json.loads(metrics)["metrics"]) == ["a0", "a1", "a2"]


def test_a_secret_of_an_earlier_parts_trace_is_taken_out_of_later_rows(start_engine, cache_dir):
    engine, test, trace = start_engine(), case(), {"trace_id": "t", "input": {"password": "plain-orchard-71"}}
    engine.result("record_run", {"report": report([]) | {"traces": {"t": trace}}, "more": True})
    rows = [row("a", explanation="it said plain-orchard-71", trace_id="t", **place(test))]
    engine.result("record_run", {"report": report(rows, [test]), "part": 1})
    [(metrics,)] = query(cache_dir, "SELECT test_metrics FROM results")
    assert (b"it said" in metrics, b"orchard" in metrics) == (True, False)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"report": run_of("Pass"), "part": 2}, "part 1 was due"),
        ({"report": {"report_version": 2}, "part": 1}, "results"),
        ({"report": "/etc/report.json", "part": 1}, "Expected `object`"),
        ({"report": run_of("Pass"), "part": 1, "run_id": "r" * 1001}, "at most 1000 bytes"),
        ({"part": 1}, "report"),
    ],
)
def test_a_refused_part_ends_the_recording(start_engine, cache_dir, broken, cause):
    engine = start_engine()
    engine.result("record_run", {"report": run_of("Pass"), "more": True})
    error = engine.error("record_run", broken)
    assert error["code"] == 1002
    assert cause in error["data"]["detail"]
    assert "part 0 was due" in engine.error("record_run", {"report": run_of("Pass"), "part": 1})["data"]["detail"]
    assert stored_runs(cache_dir) == {}


def test_a_run_that_never_used_attest_leaves_no_store(start_engine, cache_dir):
    assert start_engine().result("record_run", {"report": report([], [case()])}) == {"run_id": None, "added": 0}
    assert not cache_dir.exists()


def test_a_store_fault_is_an_error_reply_and_the_session_goes_on(start_engine, cache_dir):
    cache_dir.write_text("not a folder")
    engine = start_engine()
    assert engine.error("record_run", {"report": run_of("Pass")})["code"] == 3001
    assert engine.result("shutdown")["sessions_completed"] == 1


def test_sixteen_recorders_some_killed_lose_nothing_acknowledged_and_leave_no_half_run(start_engine, cache_dir):
    size, acknowledged = 300, []
    engines = [start_engine(initialize=False) for _ in range(16)]
    together = threading.Barrier(len(engines))

    def record(number):
        engine = engines[number]
        engine.initialize()
        together.wait()
        for turn in range(4):
            name = f"{number}-{turn}"
            engine.result("record_run", {"report": run_of(*["Pass"] * size, prefix=f"a{name}"), "more": True})
            last = {"report": run_of(*["Fail"] * size, prefix=f"b{name}"), "part": 1, "run_id": name}
            if number % 2 and turn == number % 3 + 1:
                engine.send(request_line("record_run", last))
                threading.Event().wait(number * 0.003)  # spreads the kills over the stages of the write
                engine.process.kill()
                return
            assert engine.result("record_run", last)["added"] == 2 * size
            acknowledged.append(name)
        engine.process.kill()

    threads = [threading.Thread(target=record, args=(number,)) for number in range(len(engines))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    runs = stored_runs(cache_dir)
    assert len(acknowledged) == 8 * 4 + sum(number % 3 + 1 for number in range(1, 16, 2))
    assert runs.keys() >= set(acknowledged)
    assert set(runs.values()) == {2 * size}
    assert query(cache_dir, "SELECT passed, failed FROM result_totals") == [(size * len(runs), size * len(runs))]
    assert query(cache_dir, "SELECT count(*) FROM results") == [(2 * size * len(runs),)]


def recorded_in_process(cache_dir, tests):
    with RecordedReport() as writer:
        for number in range(tests):
            test = case(f"t{number}"), [row(explanation="x" * 10_000, trace_id=str(number))]
            rows = [Row(**{"score": 1.0, "explanation": "", "cost": 0.0, "duration_ms": 0} | one) for one in test[1]]
            typed = msgspec.convert(test[0], report_format.TestRow), rows
            writer.add_prepared(prepare([typed], {str(number): b"{}"}, for_report=False, for_store=True))
        return writer.record(Settings(cache_dir=cache_dir), "check")


def test_recording_in_process_keeps_memory_flat(cache_dir):
    peaks = []
    for tests in 500, 2000:
        tracemalloc.start()
        assert recorded_in_process(cache_dir, tests).added == tests
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    assert query(cache_dir, "SELECT count(*) FROM result_traces") == [(2500,)]


def test_recording_in_process_survives_a_store_fault(cache_dir):
    cache_dir.write_text("not a folder")
    assert recorded_in_process(cache_dir, 1) is None


def test_a_recording_outwaits_a_long_write_but_not_an_endless_one(tmp_path, monkeypatch):
    recording, path = Recording(), tmp_path / "attestd.db"
    recording.add_report(parse_report(json.dumps(run_of("Pass", "Fail")).encode()))
    with closing(SqliteDatabase(path, lock_wait_s=0)) as store:
        recording.save(store, "me", "test", "first")
        with closing(sqlite3.connect(path, isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                recording.save(store, "me", "test", "never")
            write, waits = store.write, iter(range(3))

            def write_after_three_waits():
                if next(waits, None) is None:
                    holder.rollback()
                return write()

            monkeypatch.setattr(store, "write", write_after_three_waits)
            recording.save(store, "me", "test", "second")
    assert stored_runs(tmp_path) == {"first": 2, "second": 2}
