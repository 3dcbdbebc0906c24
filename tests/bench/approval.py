"""Approving, suggesting and checking against the time to read the same runs, and how each grows.

python -m tests.bench.approval
"""

import json
import time
from pathlib import Path

from attestd import core
from attestd.approval.document import ApprovedFile
from attestd.approval.suggesting import suggest
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from tests.support.traces import call, run

PATH = Path("approved.yaml")
# name: (groups, writes in a run, items in a write's list), at the smaller size and at ten times that
SHAPES = {
    "many groups": [(10, 2, 2), (100, 2, 2)],
    "long runs": [(1, 30, 2), (1, 300, 2)],
    "long lists": [(1, 1, 100), (1, 1, 1000)],
}


def record(writes, items, backwards):
    steps = []
    for number in range(writes):
        order = {"order_id": f"A{number}"}
        lines = [{"sku": f"S{item}", "count": 1} for item in range(items)]
        steps.append(call("get_order", order, result={**order, "items": lines}))
        steps.append(call("return_items", {**order, "items": lines[:: -1 if backwards else 1]}, result={"ok": True}))
    return Record("runs.jsonl", 1, json.dumps(run("Done", *steps)).encode())


def timed(action):
    started = time.process_time()
    return action(), time.process_time() - started


def measure(groups, writes, items):
    records = [record(writes, items, backwards) for backwards in (False, True)]
    runs, reading = timed(lambda: {f"g{n}": [read_run(each).trace for each in records] for n in range(groups)})
    (file, _), approving = timed(lambda: ApprovedFile(PATH, None).approving(runs))
    _, loading = timed(lambda: ApprovedFile(PATH, file.text))
    suites = {group: core.compile(file.assertions[group]) for group in runs}
    rows, checking = timed(lambda: [core.evaluate(it, suites[group])[0] for group in runs for it in runs[group]])
    assert {row.status for row in rows} == {"pass"}
    _, suggesting = timed(lambda: suggest([trace for traces in runs.values() for trace in traces]))
    return reading, approving, loading, checking, suggesting


def main():
    measure(1, 1, 2)  # loads the libraries
    print("Processor time in ms at the larger size, and its growth from a tenth of that size.")
    print(f"{'':12}" + "".join(f"{name:>18}" for name in ("read runs", "approve", "load file", "check", "suggest")))
    for name, (small, large) in SHAPES.items():
        pairs = zip(measure(*large), measure(*small), strict=True)
        print(f"{name:12}" + "".join(f"{big * 1000:>10.1f} ({big / little:>4.1f}x)" for big, little in pairs))


if __name__ == "__main__":
    main()
