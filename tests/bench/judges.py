"""Judge and embedding checks on a warm engine, against a scripted provider that takes 200 ms to answer."""

import json
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from statistics import median

from tests.support.engine import EngineProcess, batch_params, isolated_environment, request_line
from tests.support.provider import Say, ScriptedProvider, scores
from tests.support.traces import call, run

LATENCY_S = 0.2
ROUNDS = 3
_fresh = count()


def judges(number):
    return [("llm_judge", {"target": "output.message", "criteria": f"Rule {next(_fresh)}"}) for _ in range(number)]


def embeddings(number):
    spec = {"target": "output.message", "threshold": 0.01}
    return [("embedding", {**spec, "reference": f"parcel {next(_fresh)}"}) for _ in range(number)]


def seconds(engine, trace, checks):
    line = request_line("evaluate_batch", batch_params(trace, *checks))
    started = time.perf_counter()
    rows = engine.exchange(line)["result"]["results"]
    elapsed = time.perf_counter() - started
    assert all(row["status"] == "pass" for row in rows), rows
    return elapsed


def measure(name, make_checks, number, words=20, **variables):
    trace = run("Your parcel left Lyon. " * (words // 4), input={"message": "Where is my parcel?"})
    with ScriptedProvider(scores(0.9, delay=LATENCY_S)) as provider, tempfile.TemporaryDirectory() as folder:
        engine = EngineProcess(isolated_environment(folder, **provider.environment(), **variables))
        engine.initialize()
        first = seconds(engine, trace, make_checks(1))
        batches = [make_checks(number) for _ in range(ROUNDS)]
        fresh = median(seconds(engine, trace, checks) for checks in batches)
        sent = len(provider.requests)
        cached = median(seconds(engine, trace, checks) for checks in batches * 5)
        resent = len(provider.requests) - sent
        engine.finish()
    ideal = math.ceil(number / int(variables.get("ATTEST_EVAL_CONCURRENCY", 8))) * LATENCY_S
    print(f"{name:38}{fresh / ideal:13.3f}{first / LATENCY_S:13.2f}{cached / number * 1000:12.3f}{resent:8}")


def measure_floor():
    """The same waits with no engine: what the scripted provider and the machine's load add by themselves."""

    def post_eight(port):
        connection = HTTPConnection("127.0.0.1", port)
        for _ in range(8):
            connection.request("POST", "/v1/chat/completions", json.dumps({"model": "any"}).encode())
            connection.getresponse().read()

    with ScriptedProvider(scores(0.9, delay=LATENCY_S)) as provider, ThreadPoolExecutor(8) as pool:
        started = time.perf_counter()
        list(pool.map(post_eight, [provider.server_port] * 8))
        print(f"{'64 bare requests, 8 at a time':38}{(time.perf_counter() - started) / (8 * LATENCY_S):13.3f}")


def measure_conduct(calls):
    """Against a plain judge of the same conversation, with a provider that answers at once."""
    steps = [call("look_up", {"order": n}, result={"note": f"parcel {n} left Lyon"}) for n in range(calls)]
    turn = {"index": 0, "input": {"message": "Hi"}, "output": {"message": "Done"}, "step_indices": [*range(calls)]}
    trace = run("Done", *steps, turns=[turn])
    # With the wrong step named, every step is searched.
    ruling = {"rule": "Look each order up", "step": 1, "quote": f"parcel {calls - 1} left", "verdict": "kept"}
    times = []
    with ScriptedProvider() as provider, tempfile.TemporaryDirectory() as folder:
        engine = EngineProcess(isolated_environment(folder, **provider.environment()))
        engine.initialize()
        for key, reply in (("criteria", scores(1)), ("policy", Say(json.dumps(ruling)))):
            provider.play(reply)
            specs = [{"target": "conversation", key: f"Look each order up. {next(_fresh)}"} for _ in range(ROUNDS + 2)]
            times.append(median(seconds(engine, trace, [("llm_judge", spec)]) for spec in specs))
        engine.finish()
    print(f"conduct of {calls:,} calls: {times[1] * 1000:.0f} ms, {times[1] / times[0]:.2f} times a plain judge")


def main():
    print(f"{'':38}{'batch/ideal':>13}{'first/ideal':>13}{'cached, ms':>12}{'resent':>8}")
    measure_floor()
    measure("64 judges, 8 at a time", judges, 64)
    measure(
        "the same with run and daily caps", judges, 64, ATTEST_RUN_ID=1, ATTEST_BUDGET_USD=9, ATTEST_DAILY_BUDGET_USD=9
    )
    measure("1 judge", judges, 1)
    measure("16 judges of a 100 KB output", judges, 16, words=17_000)
    measure("256 judges, 64 at a time", judges, 256, ATTEST_EVAL_CONCURRENCY=64)
    measure("32 embeddings, 8 at a time", embeddings, 32)
    print("Targets for 64 judges: batch/ideal at most 1.15; cached, under 1 ms an assertion with nothing resent.")
    for calls in (50, 5000):
        measure_conduct(calls)


if __name__ == "__main__":
    main()
