"""`attest compare` against `json.load` of the same two reports, and what outlining a run's calls costs.

python -m tests.bench.compare [CASES]
"""

import json
import os
import random
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from attestd.cli import compare
from attestd.core.agent_facts import agent_facts
from attestd.wire.trace import Trace
from tests.gate.reports import run_of, save


def write_report(path, cases, trials):
    chance = random.Random(path.name)

    def members(_):
        calls = [f"tool{step}(order={chance.randrange(3)})" for step in range(5)]
        agent = {"cost_usd": chance.random(), "latency_ms": chance.random(), "calls": calls}
        return {"type": "llm_judge", "label": "polite", "score": chance.random(), "agent": agent}

    return save(path, run_of([chance.choices("pf", (9, 1), k=trials) for _ in range(cases)], members))


def seconds(action, repeats=2):
    times = []
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        for _ in range(repeats):
            started = time.process_time()
            action()
            times.append(time.process_time() - started)
    return min(times)


def measure(folder, cases, trials):
    paths = [write_report(folder / name, cases, trials) for name in ("a.json", "b.json")]
    return (
        seconds(lambda: [json.loads(path.read_bytes()) for path in paths]),
        seconds(lambda: compare.main([*map(str, paths), "--json"])),
    )


def main(cases=20_000):
    print(f"{'':26}{'seconds':>9}{'compare/load':>14}{'growth for 10x':>16}")
    for trials in (1, 10):
        with TemporaryDirectory() as folder:
            (_, small), (load, large) = (measure(Path(folder), size // trials, trials) for size in (cases // 10, cases))
        title = f"{cases // trials:,} cases, {trials} trials"
        print(f"{title:26}{large:>9.2f}{large / load:>13.1f}x{large / small:>15.1f}x")
    steps = [{"type": "tool_call", "name": "refund", "args": {"order": "A-17", "amount": 9.5, "why": "late"}}] * 10
    trace = msgspec.json.decode(json.dumps({"steps": steps, "metadata": {"cost_usd": 0.1}}), type=Trace)
    print(f"outlining a run of 10 calls: {seconds(lambda: [agent_facts(trace) for _ in range(1000)]) * 1000:.0f} µs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
