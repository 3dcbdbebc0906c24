"""With ATTEST_SOCKET set, commands use the daemon's store, and each member only their own part of it."""

import json
import sqlite3
from contextlib import closing

import psutil
import pytest

from attestd.cli.daemon_link import DaemonLink
from attestd.results.access import Results
from attestd.store.baselines import Baselines, Overview
from attestd.store.database import StoreError
from tests.daemon.support import ANA, BEN, TEAM, eventually, needs_root
from tests.results.runs import query
from tests.support.engine import ROOT, request_line

RUNS, SUITE = (ROOT / "docs/examples" / name for name in ("hotel-runs.jsonl", "hotel-suite.yaml"))


def test_commands_go_through_the_daemon(start_daemon, provider, attestd, tmp_path):
    daemon = start_daemon(
        **provider.environment(), ATTEST_TEAM_DAILY_BUDGET_USD=3, ATTEST_JUDGE_PRICE_IN=1, ATTEST_JUDGE_PRICE_OUT=1
    )
    own = tmp_path / "own"

    def run(*arguments):
        return attestd(*arguments, ATTEST_SOCKET=daemon.path, ATTEST_CACHE_DIR=own)

    assert run("check", RUNS, "--suite", SUITE, "--report", "r.json").stderr == ""
    listed = run("results", "list", "--json", "--status", "fail").stdout
    assert (len(json.loads(listed)), listed) == (4, attestd("results", "list", "--json", "--status", "fail").stdout)
    result = json.loads(listed)[0]["id"]
    assert run("results", "show", str(result)).stdout == attestd("results", "show", str(result)).stdout
    assert "Pass" in run("results", "review", str(result), "--status", "pass", "--comment", "Fine.").stdout
    assert (run("results", "show", "99").stderr, "nothing was added" in run("results", "import", "r.json").stdout) == (
        attestd("results", "show", "99").stderr,
        True,
    )
    run("baseline", "pin", "--tag", "main", "--report", "r.json")
    assert (
        run("baseline", "export", "--tag", "main").stdout == attestd("baseline", "export", "--tag", "main").stdout != ""
    )
    doctor = run("doctor").stdout
    assert ("no judge" in doctor, "no cap" in doctor, "its cap is $3" in doctor) == (False, False, True)
    assert "0 entries" in run("cache", "stats").stdout

    daemon.kill()
    assert ["no daemon answers" in done.stdout + done.stderr for done in (run("doctor"), run("results", "list"))] == [
        True
    ] * 2


def test_doctor_tries_the_daemons_judge_within_its_caps(start_daemon, provider, attestd):
    daemon = start_daemon(**provider.environment(), ATTEST_MAX_JUDGE_CALLS=4)
    done = attestd("doctor", "--judge", ATTEST_SOCKET=daemon.path)
    assert ("2 of 6 answers got no score (budget_exhausted)" in done.stdout, len(provider.requests)) == (True, 4)


def test_check_says_that_its_judge_is_not_the_daemons(daemon, attestd, tmp_path):
    judged = {"assertion_id": "a", "type": "llm_judge", "spec": {"target": "output.message", "criteria": "Kind?"}}
    (tmp_path / "s.json").write_text(json.dumps({"assertions": [judged]}))
    done = attestd("check", RUNS, "--suite", "s.json", ATTEST_SOCKET=daemon.path)
    assert ("provider_not_configured" in done.stdout, done.stderr.count("not with the daemon's")) == (True, 1)


def test_a_page_left_open_works_again_after_a_long_outage(start_daemon, monkeypatch):
    monkeypatch.setenv("ATTEST_RECONNECT_S", "0.2")
    daemon = start_daemon()
    with closing(DaemonLink(str(daemon.path))) as link:
        results = link.service(Results)
        daemon.stop()
        for _ in range(2):
            with pytest.raises(StoreError, match="no daemon answers"):
                results.runs(1)
        start_daemon()
        assert results.runs(1) == []


def test_a_baseline_may_be_longer_than_a_request(daemon):
    document = bytes(range(256)) * 70_000
    with closing(DaemonLink(str(daemon.path))) as link:
        baselines = link.service(Baselines)
        baselines.replace(Overview("main", 1, 1, 0, 0, 0.0, 0, "now"), document)
        assert baselines.document("main") == document


def test_a_call_is_not_made_again_when_its_worker_is_killed(daemon, cache_dir):
    overview = dict.fromkeys(Overview.__struct_fields__, 0) | {"tag": "main", "pinned_at": "now"}
    client, pin = daemon.client(), {"service": "Baselines", "method": "replace"}
    client.result("use_service", pin | {"arguments": {"overview": overview, "document": ""}})

    def worker_with_the_store():
        workers = psutil.Process(daemon.process.pid).children(recursive=True)
        return next((each for each in workers if any("attestd.db" in file.path for file in each.open_files())), None)

    with closing(sqlite3.connect(cache_dir / "attestd.db", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        client.send(request_line("use_service", pin | {"method": "delete", "arguments": {"tag": "main"}}))
        eventually(worker_with_the_store).kill()
    assert "may or may not have been carried out" in client.receive()["error"]["message"]
    assert query(cache_dir, "SELECT tag FROM baselines") == [("main",)]


@needs_root
def test_a_member_reaches_only_their_own(start_daemon):
    daemon = start_daemon("--group", TEAM)
    ana, ben, host = daemon.client(user=ANA), daemon.client(user=BEN), daemon.client()
    report = {
        "report_version": 2,
        "results": [],
        "tests": [{"test_id": "t", "outcome": "failed", "assertion_ids": ["x"]}],
    }
    ana.result("record_run", {"report": report})

    def use(client, method, **arguments):
        return client.result("use_service", {"service": "Results", "method": method, "arguments": arguments})

    assert [len(use(client, "runs", limit=9)["value"]) for client in (ana, ben, host)] == [1, 0, 0]
    assert [(use(client, "result", result_id=1)["fault"] or [None])[0] for client in (ana, ben)] == [None, "NotFound"]
    assert use(ben, "undo_reviews", result_id=1, which="all", author="ben")["fault"][0] == "NotFound"


@pytest.mark.parametrize(
    ("service", "method", "arguments"),
    [
        ("Results", "runs", {"limit": 1, "owner": "uid:1"}),
        ("Results", "runs", {"limit": "1"}),
        ("Results", "_reading", {}),
        ("Results", "of", {"store": None, "owner": "uid:1", "settings": None}),
        ("Ledger", "balances", {"account": "a"}),
    ],
)
def test_only_the_public_methods_can_be_called(daemon, service, method, arguments):
    params = {"service": service, "method": method, "arguments": arguments}
    assert daemon.client().error("use_service", params)["code"] == 1002
