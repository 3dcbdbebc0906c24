import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.server.buffers import BUDGET_BYTES, FREE_BYTES, Buffers
from attestd.server.daemon import MAX_SESSIONS
from attestd.wire.limits import MAX_LINE_BYTES, MIB
from tests.daemon.support import eventually
from tests.support.engine import batch_params, request_line
from tests.support.traces import call, run, says

SMALL = request_line("evaluate_batch", batch_params(run(), says("lyon")))


def large_request():
    return request_line(
        "evaluate_batch", batch_params(run("Lyon", call("read", {"text": "x" * 9 * MIB})), says("lyon"))
    )


def passes(client, line=SMALL):
    return client.exchange(line)["result"]["results"][0]["status"] == "pass"


def test_one_process_cannot_take_every_place(daemon, attestd):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
    clients = [daemon.client() for _ in range(MAX_SESSIONS["process"])]
    refusal = daemon.client(False).exchange(request_line("initialize", {"protocol_version": 1}, "one-more"))
    assert (refusal["id"], refusal["error"]["data"]["retryable"]) == ("one-more", True)
    assert "too many sessions" in refusal["error"]["message"]
    assert "512 open" in attestd("status", "--socket", daemon.path).stdout
    assert all(map(passes, clients))
    clients[0].result("shutdown")
    assert clients[0].was_closed()
    assert passes(daemon.client())


def test_running_out_of_descriptors_only_delays_clients(daemon):
    process = psutil.Process(daemon.process.pid)
    process.rlimit(psutil.RLIMIT_NOFILE, (process.num_fds() + 5,) * 2)
    clients = [daemon.client(False) for _ in range(20)]
    for client in clients:
        assert client.initialize()["compatible"]
        client.close()


def test_a_client_that_never_reads_is_no_longer_read(daemon):
    greedy, before = daemon.client(), daemon.memory()
    greedy.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        greedy.send(SMALL * 200_000)
    assert daemon.memory() - before < 16 * MIB
    assert passes(daemon.client())
    greedy.close()
    eventually(lambda: daemon.status()["sessions"]["open"] == 1)


def test_a_long_reply_waits_for_its_reader(daemon):
    client = daemon.client()
    client.send(request_line("evaluate_batch", batch_params(run(), *[says("paris")] * 5000)) + SMALL)
    assert client.socket.recv(1, socket.MSG_PEEK)
    assert daemon.status()["batches"] == 0
    assert [len(client.receive()["result"]["results"]) for _ in range(2)] == [5000, 1]


def test_an_endless_line_is_not_held(daemon):
    client, before = daemon.client(), daemon.memory()
    client.send(b'{"jsonrpc":"2.0","id":7,"method":"' + b"x" * 8 * MAX_LINE_BYTES)
    assert daemon.memory() - before < 4 * MAX_LINE_BYTES
    reply = client.exchange(b'"}\n')
    assert (reply["id"], reply["error"]["data"]["error_type"]) == (7, "REQUEST_TOO_LARGE")
    assert passes(client)


def test_stalled_large_requests_give_way(daemon):
    unfinished = b"x" * (MAX_LINE_BYTES - 1)
    patient = daemon.client()
    patient.send(SMALL[:50])

    def stall(client):
        with suppress(ConnectionError):
            client.send(unfinished)

    stallers = [daemon.client() for _ in range(24)]
    with ThreadPoolExecutor(len(stallers)) as pool:
        list(pool.map(stall, stallers))
    assert passes(daemon.client(), large_request())
    assert daemon.status()["sessions"]["dropped"] >= len(stallers) - BUDGET_BYTES // MAX_LINE_BYTES
    assert passes(patient, SMALL[50:])


def test_unread_large_replies_give_way(daemon):
    for _ in range(BUDGET_BYTES // MAX_LINE_BYTES - 1):
        daemon.client().send(b"x" * 4 * FREE_BYTES)
    deaf = daemon.client()
    deaf.send(request_line("evaluate_batch", batch_params(run(), *[says("paris")] * 5000)))
    assert passes(daemon.client(), large_request())
    assert daemon.status()["sessions"]["dropped"] > 0


def test_more_large_requests_than_fit_are_all_answered(daemon):
    line = large_request()
    clients = [daemon.client() for _ in range(48)]
    with ThreadPoolExecutor(len(clients)) as pool:
        assert all(pool.map(lambda client: passes(client, line), clients))


@given(st.lists(st.integers(1, 10), max_size=30))
def test_every_request_gets_its_turn_within_the_budget(sizes):
    buffers, held, answered = Buffers(budget=25), [], []

    async def receive(size):
        await buffers.wait_for(10)
        buffers.take(10)
        held.append(size)
        assert sum(held) <= 25
        for returned in (10 - size, size):
            await anyio.lowlevel.checkpoint()
            buffers.take(-returned)
        held.remove(size)
        answered.append(size)

    async def receive_all():
        async with anyio.create_task_group() as group:
            for size in sizes:
                group.start_soon(receive, size)

    anyio.run(receive_all)
    assert sorted(answered) == sorted(sizes)
    assert not buffers.scarce


def test_abandoned_sessions_leave_nothing_behind(daemon):
    process = psutil.Process(daemon.process.pid)
    before = len(process.net_connections("unix"))
    for number in range(300):
        client = daemon.client(initialize=number % 5)
        client.send([b"", SMALL[:50], SMALL * 50, b"x" * 4 * FREE_BYTES][number % 4])
        client.close()
    eventually(lambda: daemon.status()["sessions"]["open"] == 0)
    assert passes(daemon.client(), large_request())
    assert len(process.net_connections("unix")) == before + 1
    assert '"level": "error"' not in daemon.stop()
