"""One request over stdio, as different clients write it, against the same request in its plainest form."""

import json
import math
import time
from statistics import median

from tests.bench.measuring import fresh_engine
from tests.support.engine import batch_params
from tests.support.traces import call, run, says

ROUNDS = 21
COMPACT = ",", ":"
# name: (members added to the trace, members added to each step, separators)
FORMS = {
    "plain": ({}, {}, COMPACT),
    "one null": ({"parent_trace_id": None}, {}, COMPACT),
    "nulls": ({}, {"sub_trace": None, "agent_id": None, "error": None}, COMPACT),
    "spaces": ({}, {}, (", ", ": ")),
    "unknown": ({}, {"region": "north"}, COMPACT),
    "one NaN": ({"input": math.nan}, {}, COMPACT),
}
# name: (steps, rows in each step's result)
SHAPES = {"5 steps": (5, 2), "60 steps": (60, 20), "10,000 steps": (10_000, 2), "5 MB": (100, 600)}


def line_of(steps, rows, in_trace, in_step, separators):
    found = [{"id": row, "kg": row / 8, "note": "waiting at the depot in Zürich since Monday"} for row in range(rows)]
    trace = run("It left Lyon", *[call("find", {"page": n}, result=found, **in_step) for n in range(steps)], **in_trace)
    params = batch_params(trace, says("lyon"), ("trace", {"check": "required_tools", "tools": ["find"]}))
    request = {"jsonrpc": "2.0", "id": 1, "method": "evaluate_batch", "params": params}
    return json.dumps(request, ensure_ascii=False, separators=separators).encode() + b"\n"


def ms(engine, line):
    engine.exchange(line)  # so that freeing what another form left is not timed
    started = time.perf_counter()
    rows = engine.exchange(line)["result"]["results"]
    elapsed = time.perf_counter() - started
    assert [row["status"] for row in rows] == ["pass", "pass"], rows
    return elapsed * 1000


def main():
    print(f"{'':14}{'plain ms':>10}" + "".join(f"{name:>10}" for name in list(FORMS)[1:]))
    with fresh_engine() as engine:
        for name, shape in SHAPES.items():
            lines = [line_of(*shape, *form) for form in FORMS.values()]
            rounds = [[ms(engine, line) for line in lines] for _ in range(ROUNDS)]
            plain, *others = map(median, zip(*rounds, strict=True))
            print(f"{name:14}{plain:10.2f}" + "".join(f"{other / plain:9.1f}×" for other in others), flush=True)


if __name__ == "__main__":
    main()
