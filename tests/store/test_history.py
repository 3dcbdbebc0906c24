import sqlite3
from contextlib import closing

import pytest

from attestd.store.history import History
from attestd.store.sqlite import SqliteDatabase
from attestd.wire.rows import Row
from tests.support.engine import batch_params, request_line
from tests.support.traces import run, says


def record_scores(engine, *scores):
    for score in scores:
        verdict = {"status": "pass" if score >= 0.5 else "hard_fail", "score": score}
        engine.result(
            "submit_plugin_result", {"trace_id": "run-1", "plugin_name": "p", "assertion_id": "c0", "result": verdict}
        )
        engine.rows(run(), ("plugin", {"plugin_id": "p"}))


def drift(engine, **params):
    return engine.result("query_drift", {"assertion_id": "c0", **params})["report"]


def sql(cache_dir, statement):
    cache_dir.mkdir(exist_ok=True)
    with closing(sqlite3.connect(cache_dir / "attestd.db")) as db, db:
        return db.execute(statement).fetchall()


def test_drift_needs_ten_earlier_scores(start_engine):
    engine = start_engine()
    assert drift(engine) == {
        "assertion_id": "c0",
        "mean": 0,
        "stddev": 0,
        "count": 0,
        "latest_score": 0,
        "deviation": 0,
        "status": "ok",
    }
    record_scores(engine, *[0.95] * 9, 0.1)
    assert drift(engine)["status"] == "ok"
    record_scores(engine, 0.95, 0.9)
    report = drift(engine)
    assert [report[key] for key in ("status", "count", "mean", "deviation")] == ["drift_detected", 10, 0.95, -0.05]


def test_a_score_on_the_bar_has_not_drifted(start_engine):
    engine = start_engine()
    record_scores(engine, *[0.95] * 12, 0.91)
    assert [drift(engine)["status"], drift(engine, static_threshold=0.92)["status"]] == ["ok", "drift_detected"]


def test_many_engines_create_and_fill_one_private_store(start_engine, cache_dir):
    engines = [start_engine(initialize=False) for _ in range(6)]
    hello = request_line("initialize", {"protocol_version": 1})
    work = request_line("evaluate_batch", batch_params(run(), says("a"))) + request_line(
        "query_drift", {"assertion_id": "c0"}
    )
    for engine in engines:
        engine.send(hello + work * 20)
    assert [engine.finish() for engine in engines] == [""] * 6
    assert sql(cache_dir, "SELECT count(*) FROM history") == [(120,)]
    assert (cache_dir / "attestd.db").stat().st_mode & 0o777 == 0o600


def test_history_keeps_to_its_row_and_age_limits(start_engine, cache_dir):
    first = start_engine()
    first.rows(run(), says("a"), says("b"))
    first.finish()
    sql(cache_dir, "UPDATE history SET recorded_at = recorded_at - 31 * 86400")
    second = start_engine(ATTEST_HISTORY_MAX_ROWS=2)
    record_scores(second, 0.6, 0.7, 0.8)
    second.finish()
    assert sql(cache_dir, "SELECT score FROM history ORDER BY seq") == [(0.7,), (0.8,)]


@pytest.mark.parametrize("fault", ["not a database", "another program's", "a later format", "cut short"])
def test_an_unusable_store_is_left_alone_and_reported_once(start_engine, cache_dir, fault):
    path = cache_dir / "attestd.db"
    if fault == "another program's":
        sql(cache_dir, "CREATE TABLE recipes (name TEXT)")
    else:
        earlier = start_engine()
        earlier.rows(run(), *[says("a")] * 500)
        earlier.finish()
    if fault == "a later format":
        sql(cache_dir, "INSERT INTO store_format VALUES (999)")
    elif fault != "another program's":
        path.write_bytes(path.read_bytes()[:6000] if fault == "cut short" else b"my notes\n" * 500)
    before = path.read_bytes()

    engine = start_engine()
    for _ in range(2):
        assert engine.outcomes(run(), says("lyon")) == ["pass"]
        assert engine.error("query_drift", {"assertion_id": "c0"})["code"] == 3001
    [warning] = engine.finish().splitlines()
    assert str(path) in warning
    assert path.read_bytes() == before


def test_a_cache_folder_that_cannot_exist_stops_no_check(start_engine, tmp_path):
    (tmp_path / "file").touch()
    engine = start_engine(ATTEST_CACHE_DIR=tmp_path / "file" / "cache")
    assert engine.outcomes(run(), says("lyon")) == ["pass"]
    assert "store unavailable" in engine.finish()


def test_a_user_with_no_home_gets_verdicts_and_no_stray_folder(attestd, tmp_path):
    requests = request_line("initialize", {"protocol_version": 1}) + request_line(
        "evaluate_batch", batch_params(run(), says("lyon"))
    )
    ended = attestd(stdin=requests.decode(), ATTEST_CACHE_DIR="~nobody-of-this-name/cache")
    assert (ended.returncode, '"status":"pass"' in ended.stdout, "no such home" in ended.stderr) == (0, True, True)
    assert list(tmp_path.iterdir()) == []


def test_rows_wait_out_a_locked_store(tmp_path):
    faults = []
    store, rival = (SqliteDatabase(tmp_path / "s.db", lock_wait_s=0.01) for _ in range(2))
    history = History(store, 100, 30, faults.append)
    with rival.write():
        history.record("", "p", "t", [Row("a", "pass", 0.7, "", 0, 0, "content")])
        assert not history.flush()
    assert history.accepted_scores("", "p", "a", 5) == [0.7]
    assert history.accepted_scores("someone else", "p", "a", 5) == []
    assert "locked" in str(faults[0])
    history.close()
