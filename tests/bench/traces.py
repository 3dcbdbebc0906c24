"""How conversion grows with the number of spans, and what `submit` costs: `python -m tests.bench.traces`."""

import asyncio
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from attest import Assertion, TraceBuilder
from attest.adapters.otel import OTelAdapter
from attest.client import AttestClient
from attest.continuous import ContinuousEvalRunner
from attest.engine_manager import EngineManager
from tests.support.engine import BIN, ENGINE, isolated_environment
from tests.traces.spans import agent, asks, chat, export, refund_run, says, span, tool

SMALL, LARGE = 2_000, 20_000


def tool_loop(count):
    yield agent(1)
    for number in range(2, count, 2):
        args, call_id = {"order": f"A{number}"}, f"c{number}"
        yield chat(number, 1, [says("user", f"Look at order A{number}")], asks(call_id, "lookup", args))
        yield tool(number + 1, 1, "lookup", args, {"state": "paid"}, call_id)


def parallel_calls(count):
    parts = [part for number in range(count) for part in asks(f"c{number}", "lookup", {"n": number})["parts"]]
    results = [{"type": "tool_call_response", "id": f"c{n}", "response": n} for n in reversed(range(count))]
    yield agent(1)
    yield chat(2, 1, [says("user", "Go")], {"role": "assistant", "parts": parts})
    yield from (tool(number + 3, 1, "lookup", call_id=f"c{number}") for number in range(count))
    yield chat(count + 3, 1, [says("user", "Go"), {"role": "tool", "parts": results}], says("assistant", "Done"))


def nested(count):
    for number in range(1, count, 2):
        yield span(number, max(number - 2, 0), {}, end=900_000)
        yield tool(number + 1, number, "lookup", {"n": number}, "ok")


def many_traces(count):
    return (each | {"traceId": f"{number:032x}"} for number in range(1, count // 4 + 1) for each in refund_run())


def write(path, spans):
    spans = list(spans)
    random.Random(1).shuffle(spans)
    path.write_text("".join(json.dumps(export(spans[n : n + 512])) + "\n" for n in range(0, len(spans), 512)))
    return path


def seconds(work, *arguments):
    """The least processor time of a few runs, children included."""
    samples = []
    for _ in range(3):
        before = sum(os.times()[2:4]) + time.process_time()
        work(*arguments)
        samples.append(sum(os.times()[2:4]) + time.process_time() - before)
    return min(samples)


def command(path):
    subprocess.run([BIN / "attestd", "trace", "convert", "--all", path], capture_output=True, check=True)


def conversion(folder):
    print(f"{'conversion':38}{SMALL:>9,}{LARGE:>9,}  ratio (at most 12)")
    cases = [(shape, OTelAdapter.from_otlp) for shape in (tool_loop, parallel_calls, nested)]
    for shape, work in [*cases, (tool_loop, command), (many_traces, command)]:
        small, large = (seconds(work, write(folder / "spans.jsonl", shape(count))) for count in (SMALL, LARGE))
        print(f"{f'{shape.__name__}, {work.__name__}':38}{small:8.3f}s{large:8.3f}s  {large / small:.1f}")


async def submitting(client):
    print(f"\n{'submit, with the worker running':38}{'submit':>9}{'dumps':>9}  ratio (under 1)")
    check = Assertion("", "trace", {"check": "forbidden_tools", "tools": ["wipe"]})
    for steps in (1, 10, 1000):
        builder = TraceBuilder("support").set_input(message="Where is my parcel?").set_output(message="In Lyon")
        for number in range(steps):
            builder.add_tool_call("lookup", {"order": f"A{number}"}, {"state": "paid", "city": "Lyon"})
        trace, submits, dumps = builder.build(), [], []
        document = trace.to_dict()
        async with ContinuousEvalRunner(client, [check]) as runner:
            for _ in range(200):
                start = time.perf_counter()
                await runner.submit(trace)
                middle = time.perf_counter()
                json.dumps(document)
                dumps.append(time.perf_counter() - middle)
                submits.append(middle - start)
        submit, dump = median(submits), median(dumps)
        print(f"{f'{steps} steps':38}{submit * 1e6:7.1f}µs{dump * 1e6:7.1f}µs  {submit / dump:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ = isolated_environment(name)  # noqa: B003
        conversion(Path(name))
        engine = EngineManager(ENGINE)
        engine.start_sync()
        asyncio.run(submitting(AttestClient(engine)))
        engine.stop_sync()
