import signal
import socket
import stat
import subprocess

import pytest

from tests.daemon.support import connect, eventually
from tests.support.engine import batch_params, request_line
from tests.support.traces import run, says

BATCH = request_line("evaluate_batch", batch_params(run(), says("lyon")))


def test_the_socket_is_private(daemon):
    assert stat.S_IMODE(daemon.path.stat().st_mode) == 0o600


def test_the_socket_is_private_from_its_first_instant(socket_path, monkeypatch):
    from attestd.server.listener import listen

    modes = []

    class Watched(socket.socket):
        def bind(self, address):
            super().bind(address)
            modes.append(stat.S_IMODE(socket_path.stat().st_mode))

    monkeypatch.setattr(socket, "socket", Watched)
    listen(socket_path, None).close()
    assert modes == [0o600]


def test_a_stale_socket_is_replaced(start_daemon):
    first = start_daemon()
    first.kill()
    assert first.path.exists()
    assert start_daemon().client().outcomes(run(), says("lyon")) == ["pass"]


def test_a_live_socket_is_never_replaced(daemon, attestd):
    second = attestd("serve", "--socket", daemon.path)
    assert (second.returncode, second.stderr) == (1, f"attestd serve: a daemon is already listening on {daemon.path}\n")
    assert daemon.status()["pid"] == daemon.process.pid


def test_of_daemons_that_start_together_one_serves(start_daemon, socket_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(socket_path))
    rivals = [start_daemon(wait=False) for _ in range(3)]
    eventually(lambda: [rival.process.poll() for rival in rivals].count(1) == 2)
    (winner,) = [rival for rival in rivals if rival.process.poll() is None]
    assert winner.wait_until_ready().status()["pid"] == winner.process.pid


def test_another_kind_of_file_is_left_alone(attestd, socket_path):
    socket_path.write_text("notes")
    refused = attestd("serve", "--socket", socket_path)
    assert refused.returncode == 1
    assert "is not a socket" in refused.stderr
    assert socket_path.read_text() == "notes"


def test_a_successor_keeps_its_socket(start_daemon):
    first = start_daemon()
    first.path.unlink()
    second = start_daemon()
    first.stop()
    assert second.status()["pid"] == second.process.pid


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "cause"),
    [
        ([], {}, 2, "--socket PATH or ATTEST_SOCKET"),
        (["--socket", "s" * 200], {}, 1, "path too long"),
        (["--socket", "s", "--group", "no-such-group"], {}, 1, "no group named 'no-such-group'"),
        (["--socket", "s", "--log-level=loud"], {}, 1, "invalid log level"),
        (["--socket", "s"], {"ATTEST_BUDGET_USD": "lots"}, 1, "ATTEST_BUDGET_USD"),
    ],
)
def test_a_bad_start_names_its_cause(attestd, tmp_path, arguments, variables, code, cause):
    refused = attestd("serve", *arguments, **variables)
    assert refused.returncode == code
    assert cause in refused.stderr
    assert "Traceback" not in refused.stderr
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_idle_sessions_and_saves_their_history(daemon, start_engine, number):
    client = daemon.client()
    client.rows(run(), says("lyon"))
    daemon.process.send_signal(number)
    daemon.finish()
    assert client.was_closed()
    assert not daemon.path.exists()
    assert start_engine().result("query_drift", {"assertion_id": "c0"})["report"]["latest_score"] == 1


@pytest.mark.parametrize("launch", [subprocess.Popen])  # a forked daemon inherits nothing from this process
@pytest.mark.parametrize("disposition", ["default", "ignore"])
def test_a_hang_up_stops_it_unless_that_is_ignored(start_daemon, socket_path, disposition):
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN if disposition == "ignore" else signal.SIG_DFL)
    try:
        daemon = start_daemon()
    finally:
        signal.signal(signal.SIGHUP, previous)
    daemon.process.send_signal(signal.SIGHUP)
    if disposition == "ignore":
        assert daemon.client().outcomes(run(), says("lyon")) == ["pass"]
        daemon.process.terminate()
    daemon.finish()
    assert not socket_path.exists()


def test_a_request_that_is_arriving_is_still_answered(daemon):
    client = daemon.client()
    client.send(BATCH[:50])
    eventually(client.all_sent_was_read)
    daemon.process.terminate()
    eventually(lambda: not daemon.path.exists())
    assert client.exchange(BATCH[50:])["result"]["results"][0]["status"] == "pass"
    daemon.finish()


def test_a_stalled_client_does_not_hold_up_the_stop(start_daemon):
    daemon = start_daemon(ATTEST_ENGINE_TIMEOUT=3600)
    client = daemon.client()
    client.send(BATCH[:50])
    eventually(client.all_sent_was_read)
    assert "dropped a stalled session" in daemon.stop()


def test_shutdown_ends_only_its_session(daemon):
    leaving, staying = daemon.client(), daemon.client()
    leaving.rows(run(), says("lyon"))
    assert leaving.result("shutdown")["assertions_evaluated"] == 1
    assert leaving.was_closed()
    assert staying.result("shutdown")["assertions_evaluated"] == 0


def test_a_client_that_has_finished_writing_gets_every_reply(daemon):
    client = daemon.client()
    client.send(BATCH * 20 + BATCH.rstrip())
    client.socket.shutdown(socket.SHUT_WR)
    assert sum(b'"status":"pass"' in line for line in client.reader) == 21


def test_a_connection_that_says_nothing_is_forgotten(daemon):
    connect(daemon.path).close()
    eventually(lambda: daemon.status()["sessions"] == {"open": 0, "served": 0, "dropped": 0})


def test_settings_belong_to_their_session(daemon):
    assert "simulation_mode" in daemon.client(False).initialize(settings={"ATTEST_SIMULATION": "1"})["capabilities"]
    assert "simulation_mode" not in daemon.client(False).initialize()["capabilities"]
    asked = {"protocol_version": 1, "settings": {"ATTEST_JUDGE_BASE_URL": "http://127.0.0.1:1"}}
    assert daemon.client(False).error("initialize", asked)["code"] == 3003
