"""Real uids, which need no accounts."""

import os
import stat

import pytest

from attestd.server.listener import listen
from tests.daemon.support import ANA, BEN, STRANGER, TEAM, needs_root
from tests.results.runs import query, run_of
from tests.support.engine import request_line
from tests.support.traces import run, says

pytestmark = needs_root


def history(client):
    """How many scores came before the latest, and the latest."""
    report = client.result("query_drift", {"assertion_id": "c0"})["report"]
    return report["count"], report["latest_score"]


@pytest.mark.parametrize(("arguments", "user"), [([], ANA), (["--group", TEAM], STRANGER)])
def test_a_stranger_is_refused_by_the_file_mode_and_by_uid(start_daemon, arguments, user):
    daemon = start_daemon(*arguments)
    with pytest.raises(PermissionError):
        daemon.client(user=user)
    daemon.path.chmod(0o666)
    stranger = daemon.client(False, user)
    refusal = stranger.exchange(request_line("initialize", {"protocol_version": 1}, 5) + request_line("status", {}))
    assert (refusal["id"], refusal["error"]["code"]) == (5, 3003)
    assert f"not uid {user[0]}" in refusal["error"]["message"]
    assert stranger.was_closed()


def test_a_group_socket_belongs_to_the_group(start_daemon):
    found = start_daemon("--group", TEAM).path.stat()
    assert (stat.S_IMODE(found.st_mode), found.st_gid) == (0o660, TEAM)


def test_members_keep_their_history_apart(start_daemon, start_engine):
    daemon = start_daemon("--group", TEAM)
    for user in (ANA, ANA, ANA, None, None):
        daemon.client(user=user).rows(run(), says("lyon"))
    assert [history(daemon.client(user=user)) for user in (ANA, BEN, None)] == [(2, 1), (0, 0), (1, 1)]
    daemon.stop()
    assert history(start_engine()) == (1, 1)


def test_members_keep_their_results_apart(start_daemon, cache_dir):
    daemon = start_daemon("--group", TEAM)
    recording = {"report": run_of("Pass"), "run_id": "nightly"}
    assert [daemon.client(user=user).result("record_run", recording)["added"] for user in (ANA, BEN, ANA)] == [1, 1, 0]
    assert query(cache_dir, "SELECT owner FROM result_runs ORDER BY owner") == [("uid:61001",), ("uid:61002",)]


def test_status_shows_a_member_only_their_own(start_daemon):
    daemon = start_daemon("--group", TEAM)
    daemon.client(user=ANA).rows(run(), says("lyon"))
    seen = [daemon.status(user) for user in (ANA, BEN, None)]
    assert [(status["scope"], status["batches"], status["sessions"]["open"]) for status in seen] == [
        ("own", 1, 1),
        ("own", 0, 0),
        ("all", 1, 1),
    ]
    assert seen[1]["latency_ms"] is None


@pytest.mark.parametrize(("group_id", "mode"), [(None, 0o700), (os.getgid(), 0o755)])
@pytest.mark.parametrize("umask", [0o077, 0])
def test_new_folders_let_in_those_who_are_served_whatever_the_umask(socket_path, umask, group_id, mode):
    path = socket_path.parent / "a" / "b" / "d.sock"
    before = os.umask(umask)
    try:
        listen(path, group_id).close()
    finally:
        os.umask(before)
    assert [folder.stat().st_mode & 0o777 for folder in path.parents[:2]] == [mode, mode]
