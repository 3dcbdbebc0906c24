import json
import socket
import threading

from attestd.server.status import Latency, percentiles_ms
from tests.support.traces import run, says


def test_status_counts_sessions_and_batches(daemon, attestd):
    first, second, _silent = daemon.client(), daemon.client(), daemon.client()
    first.rows(run(), says("lyon"), says("paris"))
    first.rows(run(), says("lyon"))
    second.rows(run(), says("lyon"))
    status = json.loads(attestd("status", "--json", ATTEST_SOCKET=daemon.path).stdout)
    assert status["sessions"] == {"open": 3, "served": 2, "dropped": 0}
    assert (status["pid"], status["batches"], status["assertions"]) == (daemon.process.pid, 3, 4)
    assert 0 < status["latency_ms"]["p50"] <= status["latency_ms"]["p99"] <= status["uptime_s"] * 1000
    shown = attestd("status", "--socket", daemon.path).stdout
    assert "3 open, 2 served" in shown
    assert "p99" in shown


def test_a_new_daemon_has_no_latency(daemon, attestd):
    assert "no batches yet" in attestd("status", "--socket", daemon.path).stdout


def test_percentiles_are_by_nearest_rank():
    assert percentiles_ms(number / 1000 for number in range(200, 0, -1)) == Latency(100, 180, 198, 200)
    assert percentiles_ms([0.002]) == Latency(2, 2, 2, 2)


def test_status_without_a_daemon(attestd, socket_path):
    assert attestd("status").returncode == 2
    missing = attestd("status", "--socket", socket_path)
    assert missing.returncode == 1
    assert f"no daemon answers at {socket_path}" in missing.stderr


def test_status_of_some_other_server(attestd, socket_path):
    def greet():
        with server.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"220 ready\r\n")

    with socket.create_server(str(socket_path), family=socket.AF_UNIX) as server:
        threading.Thread(target=greet).start()
        assert "does not answer as an attestd daemon does" in attestd("status", "--socket", socket_path).stderr
