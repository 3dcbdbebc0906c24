"""The shared daemon: first verdict, throughput, fairness, and what 10,000 sessions leave behind.

python -m tests.bench.daemon [--only start,busy,fair,churn] [--seed N]
"""

import argparse
import json
import multiprocessing
import random
import selectors
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter, sleep

import psutil

from attestd.wire.limits import MAX_TRACE_BYTES
from tests.bench.measuring import memory_with_workers_mb
from tests.daemon.support import Client, DaemonProcess, connect, eventually
from tests.support.engine import ENGINE, ROOT, Peer, batch_params, isolated_environment, request_line
from tests.support.provider import ScriptedProvider, hang
from tests.support.traces import call, run, says

YARDSTICK = ROOT.parent / "shared/bench/yardstick.py"
WORDS = ["parcel", "depot", "Lyon", "delayed", "customs", "reçu", "courier", "label", '"signed"', "weight\n"]
HELLO = request_line("initialize", {"protocol_version": 1})


def request(rng, steps=5, words=70):
    def text():
        return " ".join(rng.choices(WORDS, k=words))

    calls = [call(f"tool_{number % 5}", {"page": number}, result={"text": text()}) for number in range(steps)]
    trace = run(f"{text()} on its way", *calls, trace_id=f"t{rng.random()}", metadata={"cost_usd": 0.004})
    checks = [
        says("on its way"),
        says("refund", check="not_contains"),
        says(r"its w\w+", check="regex_match"),
        ("trace", {"check": "contains_in_order", "tools": ["tool_0", "tool_3"]}),
        ("constraint", {"field": "metadata.cost_usd", "operator": "lt", "value": 0.01}),
        ("schema", {"target": "output", "schema": {"type": "object", "required": ["message"]}}),
    ]
    return request_line("evaluate_batch", batch_params(trace, *checks))


def check(reply):
    assert [row["status"] for row in json.loads(reply)["result"]["results"]] == ["pass"] * 6, reply[:500]


def timed(peer, line):
    started = perf_counter()
    peer.send(line)
    reply = peer.reader.readline()
    elapsed = perf_counter() - started
    check(reply)
    return elapsed


def row(name, ours, against, target):
    print(f"{name:58}{ours:12.2f}{against:12.2f}{ours / against:9.3f}  {target}", flush=True)


def start(daemon, environment, provider, rng):
    def direct():
        line, started = request(rng), perf_counter()
        client = Client(connect(daemon.path))
        client.exchange(HELLO)
        elapsed = perf_counter() - started + timed(client, line)
        client.close()
        return elapsed * 1000

    def spawned(command, **variables):
        line, started, pipe = request(rng), perf_counter(), subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment | variables) as process:
            peer = Peer(process.stdout, process.stdin)
            peer.exchange(HELLO)
            return (perf_counter() - started + timed(peer, line)) * 1000

    engine = [ENGINE, "--log-level=warn"]
    ways = {
        "direct": direct,
        "relay": lambda: spawned(engine, ATTEST_SOCKET=str(daemon.path), ATTEST_RUN_ID="bench"),
        "engine": lambda: spawned(engine),
    }
    if YARDSTICK.exists():
        ways["yardstick"] = lambda: spawned([sys.executable, "-I", "-S", YARDSTICK])
    runs = [[way() for way in ways.values()] for _ in range(11)]
    ms = dict(zip(ways, map(median, zip(*runs, strict=True)), strict=True))
    if "yardstick" in ms:
        row("first verdict, ms: connecting / spawning the yardstick", ms["direct"], ms["yardstick"], "at most 0.2")
    row("first verdict, ms: connecting / spawning the engine", ms["direct"], ms["engine"], "")
    row("first verdict, ms: spawning the relay / the engine", ms["relay"], ms["engine"], "")


def busy(daemon, environment, provider, rng):
    lines = [request(rng) for _ in range(500)]

    def batches_a_second(sessions):
        clients = [daemon.client() for _ in range(sessions)]
        replies, started = [], perf_counter()
        with selectors.DefaultSelector() as selector:
            for client in clients:
                selector.register(client.socket, selectors.EVENT_READ, client)
                client.send(rng.choice(lines))
            while (elapsed := perf_counter() - started) < 1:
                for key, _ in selector.select():
                    replies.append(key.data.reader.readline())
                    key.data.send(rng.choice(lines))
        for client in clients:
            client.close()
        for reply in replies:
            check(reply)
        return len(replies) / elapsed

    runs = [(batches_a_second(64), batches_a_second(1)) for _ in range(5)]
    row("batches a second: 64 busy sessions / one", *map(median, zip(*runs, strict=True)), "at least 1")


def send_without_pause(path, line, stop, results):
    client, times = Client(connect(path)), []
    client.initialize()
    results.put(timed(client, line))
    while not stop.is_set():
        times.append(timed(client, line))
    results.put(median(times))


def fair(daemon, environment, provider, rng):
    lines = [request(rng) for _ in range(500)]
    for steps in (10, 10_000):
        words = 1_300_000 // steps
        while len(large := request(rng, steps, words)) > MAX_TRACE_BYTES:
            words = int(words * MAX_TRACE_BYTES / len(large) * 0.99)
        stop, results = multiprocessing.Event(), multiprocessing.Queue()
        sender = multiprocessing.Process(target=send_without_pause, args=(daemon.path, large, stop, results))
        sender.start()
        results.get(timeout=60)
        client, times, started = daemon.client(), [], perf_counter()
        while perf_counter() - started < 4:
            # At random moments. Back to back, the few that meet a large request would be lost among the rest.
            stop.wait(rng.uniform(0, 0.01))
            times.append(timed(client, rng.choice(lines)))
        stop.set()
        name = f"ms: small p99 / a {len(large) / 2**20:.1f} MiB, {steps:,}-step request beside it"
        row(name, quantiles(times, n=100)[98] * 1000, results.get(timeout=60) * 1000, "under 3")
        sender.join()
        client.close()


def churn(daemon, environment, provider, rng):
    process = psutil.Process(daemon.process.pid)
    lines, large = [request(rng) for _ in range(500)], request(rng, 50, 2000)

    def sessions(count):
        for number in range(count):
            client = Client(connect(daemon.path))
            client.initialize(settings={"ATTEST_RUN_ID": f"run-{rng.random()}"})
            timed(client, rng.choice(lines))
            if number % 20 == 0:
                calls = len(provider.requests)
                judge = {"target": "output.message", "criteria": f"Is it kind? {rng.random()}"}
                client.send(request_line("evaluate_batch", batch_params(run(), ("llm_judge", judge))))
                provider.wait_for_requests(calls + 1)
            elif number % 20 == 1:
                client.send(large[: rng.randrange(len(large))])
            elif number % 2:
                client.send(rng.choice(lines)[:1000])
            else:
                client.result("shutdown")
            client.close()
        eventually(lambda: not daemon.open_calls())
        sleep(8)  # spare workers linger for a few seconds
        files = sum(each.num_fds() for each in [process, *process.children(recursive=True)])
        return memory_with_workers_mb(process.pid, "VmRSS"), files

    (memory_before, files_before), (memory, files) = sessions(2000), sessions(10_000)
    row("MiB with workers: after 10,000 more sessions / before", memory, memory_before, "flat")
    row("open files: after / before", files, files_before, "flat")


PARTS = {"start": start, "busy": busy, "fair": fair, "churn": churn}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(f"{'':58}{'measured':>12}{'against':>12}{'ratio':>9}  target")
    for name in options.only.split(","):
        with tempfile.TemporaryDirectory() as folder, ScriptedProvider(hang()) as provider:
            environment = isolated_environment(folder, **provider.environment())
            daemon = DaemonProcess(Path(folder, "d.sock"), environment, ["--log-level=error"])
            try:
                PARTS[name](daemon.wait_until_ready(), environment, provider, random.Random(options.seed))
            finally:
                daemon.kill()


if __name__ == "__main__":
    main()
