"""What only a database on the other end of a connection can do wrong."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from attestd.gate.report import parse_report
from attestd.results.recording import Recording
from attestd.store import postgres as adapter
from attestd.store.database import CommitUnknown, StoreError
from attestd.store.history import History
from attestd.store.ledger import Amount, Ledger
from attestd.store.postgres import PostgresDatabase
from attestd.wire.rows import Row
from tests.daemon.support import eventually
from tests.models.specs import judge
from tests.results.runs import run_of
from tests.support.engine import batch_params, outcome, request_line
from tests.support.postgres import PASSWORD, PGBOUNCER, sql
from tests.support.provider import ScriptedProvider
from tests.support.traces import run, says

ROW = Row("a", "pass", 0.7, "", 0, 0, "content")


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def store(url):
    with closing(PostgresDatabase(url)) as database:
        yield database


@contextmanager
def dead_port(listening):
    """The URL of a port of our own, which refuses connections, or takes them and says nothing."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"postgresql://ada:{PASSWORD}@127.0.0.1:{held.getsockname()[1]}/db"


def test_engines_that_start_at_once_make_the_tables_once(start_engine, url):
    engines = [start_engine(ATTEST_STORE_URL=url) for _ in range(8)]
    for engine in engines:
        engine.send(request_line("evaluate_batch", batch_params(run(trace_id="a\0b"), says("a"))))
        engine.send(request_line("query_drift", {"assertion_id": "c\0"}))
    assert [engine.finish() for engine in engines] == [""] * 8
    assert sql(url, "SELECT trace_id FROM history") == [("a\ufffdb",)] * 8
    assert sql(url, "SELECT version FROM store_format ORDER BY 1") == [(1,), (2,)]


def test_writers_take_turns_and_a_reader_keeps_its_snapshot(url, store):
    def count(_):
        with closing(PostgresDatabase(url)) as own:
            for _ in range(25):
                Ledger(own, "").adjust(["shared"], Amount(1))

    with store.read() as db, ThreadPoolExecutor(6) as pool:
        assert db.query("SELECT calls FROM ledger") == []
        list(pool.map(count, range(6)))
        assert db.query("SELECT calls FROM ledger") == []
    assert Ledger(store, "").balance("shared") == Amount(150)


@pytest.mark.parametrize("statement", ["SELECT 1 / 0", "SELECT 1"])
def test_a_write_that_fails_leaves_nothing_and_frees_the_lock(url, store, statement):
    def write():
        with store.write() as db:
            db.execute("INSERT INTO result_totals (owner) VALUES (?)", ["ada"])
            db.query(statement)
            raise KeyError

    with pytest.raises((StoreError, KeyError)):
        write()
    with store.write() as db:
        assert db.query("SELECT * FROM result_totals") == []


def test_rows_wait_out_a_locked_store(url, store):
    faults = []
    history = History(PostgresDatabase(url, lock_wait_s=0.2), 100, 30, faults.append)
    with store.write():
        history.record("", "p", "t", [ROW])
        assert not history.flush()
    assert history.accepted_scores("", "p", "a", 5) == [0.7]
    assert "lock timeout" in str(faults[0])
    history.close()


def test_a_recording_outwaits_another_shard_s_long_write(url, store, monkeypatch):
    recording = Recording()
    recording.add_report(parse_report(json.dumps(run_of("Pass", "Fail")).encode()))
    with closing(PostgresDatabase(url, lock_wait_s=0.05)) as own, ExitStack() as holder:
        holder.enter_context(store.write())
        write, waits = own.write, iter(range(3))

        def write_after_three_waits():
            if next(waits, None) is None:
                holder.close()
            return write()

        monkeypatch.setattr(own, "write", write_after_three_waits)
        assert recording.save(own, "", "test", "ci-1").added == 2


def test_a_commit_whose_answer_is_lost_is_not_made_again(url, store):
    with store.read():
        pass
    sql(
        url,
        "CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); RETURN NULL; END'; "
        "CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON history INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cut()",
    )
    faults = []
    history = History(store, 100, 30, faults.append)
    history.record("", "p", "t", [ROW])
    history.flush()
    sql(url, "DROP TRIGGER cut ON history")
    history.record("", "p", "later", [ROW])
    history.close()
    assert [type(fault) for fault in faults] == [CommitUnknown]
    assert sql(url, "SELECT trace_id FROM history") == [("later",)]


def test_a_reservation_outlives_a_crash_of_a_server_that_commits_lazily(postgres_server):
    with postgres_server() as server, closing(PostgresDatabase(server.url())) as store:
        for setting in "synchronous_commit = off", "wal_writer_delay = '10s'":
            sql(server.url(), f"ALTER SYSTEM SET {setting}")
        server.stop()
        server.start()
        for _ in range(20):
            Ledger(store, "").adjust(["run"], Amount(1))
        server.stop(crash=True)
        server.start()
        assert Ledger(store, "").balance("run") == Amount(20)


def test_a_frozen_connection_is_replaced(store, monkeypatch):
    with store.read() as db:
        backend = psutil.Process(db.query("SELECT pg_backend_pid()")[0][0])
    monkeypatch.setattr(adapter, "_BEGIN_S", 1)
    backend.suspend()
    try:
        with store.read() as db:
            assert db.query("SELECT pg_backend_pid()") != [(backend.pid,)]
    finally:
        backend.resume()


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ("CREATE SCHEMA attestd; CREATE TABLE recipes (name TEXT)", "another program's"),
        ("CREATE SCHEMA attestd; CREATE TABLE store_format AS SELECT 999 AS version", "upgrade attestd"),
    ],
)
def test_a_schema_that_is_not_ours_is_left_alone(url, store, scene, cause):
    sql(url, scene)
    with pytest.raises(StoreError, match=cause), store.write():
        pass
    assert sql(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'attestd'") == [(1,)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    latin = postgres.database("ENCODING 'LATIN1' TEMPLATE template0")
    with latin as url, pytest.raises(StoreError, match="UTF8"), PostgresDatabase(url).read():
        pass


def test_a_schema_of_its_own_is_all_that_a_user_needs(postgres, url, attestd):
    sql(
        url, "CREATE USER ci PASSWORD 'a@b/c?%'; CREATE SCHEMA attestd AUTHORIZATION ci; CREATE TABLE public.results ()"
    )
    own = postgres.url(url.rpartition("/")[2], "ci", "a%40b%2Fc%3F%25")
    assert attestd("cache", "clear", ATTEST_STORE_URL=own).returncode == 0


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("tester:{secret}@{place}", "password authentication failed"),
        ("{place}?user=tester&password={secret}", "password authentication failed"),
        ("tester:{secret}%zz@{place}", "%25"),
        ("{place}?password=x&{secret}", "unknown parameter"),
        ("tester:x@{secret}@{place}", "%40"),
        ("tester:1/{secret}@{place}", "%2F"),
        ("tester:{secret}", "must look like"),
        ("{place}&password={secret}", "must look like"),
        ("localhost;password={secret}", "must look like"),
        ("tester:{secret}@db..invalid/attest", "host name"),
    ],
)
def test_the_password_is_never_shown(postgres, attestd, shape, cause):
    url = "postgresql://" + shape.format(secret="tOpSeCrEt", place=postgres.url().partition("@")[2])
    ended = attestd("doctor", ATTEST_STORE_URL=url)
    assert ended.returncode == 1
    assert cause in ended.stdout
    assert "tOpSeCrEt" not in ended.stdout + ended.stderr


def test_a_working_store_is_named_without_its_password(url, attestd):
    shown = json.loads(attestd("cache", "stats", "--json", ATTEST_STORE_URL=url).stdout)["store"]
    assert shown == url.replace(f":{PASSWORD}", "")


@pytest.mark.parametrize(("listening", "cause"), [(False, "refused"), (True, "timeout")])
def test_without_the_database_checks_go_on_and_capped_calls_do_not(start_engine, listening, cause):
    with dead_port(listening) as url, ScriptedProvider() as provider:
        engine = start_engine(**provider.environment(), ATTEST_STORE_URL=url, ATTEST_RUN_ID="r", ATTEST_BUDGET_USD=9)
        assert engine.outcomes(run(), says("lyon")) == ["pass"]
        [row] = engine.rows(run(), judge())
        assert (outcome(row), provider.requests) == ("budget_exhausted", [])
        assert cause in row["explanation"]
        assert PASSWORD not in row["explanation"] + engine.finish()


def test_recording_history_does_not_wait_for_a_silent_server():
    faults = []
    with dead_port(listening=True) as url:
        history = History(PostgresDatabase(f"{url}?connect_timeout=200"), 100, 30, faults.append)
        for _ in range(100):
            history.record("", "p", "t", [ROW] * 1000)
        assert faults == []  # it is still trying to connect
    history.close()


def test_shards_share_a_cache_and_a_stored_run(start_engine, attestd, url, tmp_path):
    check = judge()
    with ScriptedProvider() as provider:
        for name in "ab":
            shared = {"ATTEST_STORE_URL": url, "ATTEST_RUN_ID": "ci-1", "ATTEST_CACHE_DIR": tmp_path / name}
            shard = start_engine(**provider.environment(), **shared)
            assert shard.outcomes(run(), check) == ["pass"]
            shard.result("record_run", {"report": run_of("Pass", "Fail", prefix=f"{name}\0")})
        assert len(provider.requests) == 1
    stats = json.loads(attestd("results", "stats", "--run", "ci-1", "--json", ATTEST_STORE_URL=url).stdout)
    assert (stats["total"], stats["failed"]) == (4, 2)


@pytest.mark.skipif(not (PGBOUNCER or os.environ.get("REQUIRE_POSTGRES")), reason="needs PgBouncer")
def test_a_cap_holds_exactly_through_a_pooler(postgres, url, start_engine):
    with postgres.pooled(url) as pooled, ScriptedProvider() as provider, ThreadPoolExecutor(3) as pool:
        shared = {"ATTEST_STORE_URL": pooled, "ATTEST_RUN_ID": "ci-1", "ATTEST_MAX_JUDGE_CALLS": 25}
        engines = [start_engine(**provider.environment(), **shared) for _ in range(3)]
        batches = pool.map(lambda engine: engine.outcomes(run(), *[judge() for _ in range(12)]), engines)
        outcomes = [each for batch in batches for each in batch]
        assert [engine.finish() for engine in engines] == [""] * 3
    assert (outcomes.count("pass"), outcomes.count("budget_exhausted"), len(provider.requests)) == (25, 11, 25)
    assert sql(url, "SELECT count(*) FROM history") == [(25,)]


def test_eight_engines_keep_to_one_cap_while_the_database_restarts(postgres_server, start_engine, tmp_path):
    cap, refused = 150, set()

    def spend(engine):
        """Until the cap itself, and not the outage, refuses a call."""
        while True:
            [row] = engine.rows(run(), judge())
            if "the run has used" in row["explanation"]:
                return row["explanation"]
            if "cannot be used" in row["explanation"]:
                assert outcome(row) == "budget_exhausted"
                assert engine.outcomes(run(), says("lyon")) == ["pass"]
                refused.add(engine)

    with ThreadPoolExecutor(8) as pool, postgres_server() as server, ScriptedProvider() as provider:
        shared = {"ATTEST_STORE_URL": server.url(), "ATTEST_RUN_ID": "ci-1", "ATTEST_MAX_JUDGE_CALLS": cap}
        engines = [
            start_engine(**provider.environment(), **shared, ATTEST_CACHE_DIR=tmp_path / str(n)) for n in range(8)
        ]
        try:
            endings = pool.map(spend, engines)
            for calls, crash in (20, True), (70, False):
                provider.wait_for_requests(calls)
                refused.clear()
                server.stop(crash)
                eventually(lambda: len(refused) == 8)
                server.start()
            assert all(f"used {cap} of its {cap}" in ending for ending in endings)
        finally:
            for engine in engines:
                engine.process.kill()
        # A reservation whose answer was lost stays counted, although its call was not sent.
        assert cap - 2 * 8 <= len(provider.requests) <= cap
