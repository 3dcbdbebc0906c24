"""Pinning and gating against `json.load` of the same report, start-up aside.

python -m tests.bench.gate [ROWS]
"""

import json
import os
import random
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from attestd.cli import baseline, policy
from attestd.gate.report_writer import ReportWriter, lay_out
from attestd.wire.report import TestRow
from attestd.wire.rows import Row

POLICY = """
layers: {0: {max_hard_fails: 0}, 6: {max_soft_fails: 3}}
failure_classes: {broken_code: {max: 0}}
max_cost_usd: 1
block_on_regression: true
regression: {}
"""
# name: (trials of each assertion, whether every assertion was edited since the pin)
SHAPES = {"single runs": (1, False), "2 trials": (2, False), "20 trials": (20, False), "all edited": (1, True)}
ASSERTIONS_PER_TEST = 5
REPEATS = 3


def write_report(path, rows, trials, spec_seed):
    specs, outcomes = random.Random(spec_seed), random.Random(path.name)
    with ReportWriter() as writer:
        for index in range(rows // trials // ASSERTIONS_PER_TEST):
            file, name = f"tests/test_{index // 50}.py", f"test_{index}"
            hashes = [specs.randbytes(32).hex() for _ in range(ASSERTIONS_PER_TEST)]
            results = [result(spec, f"{file}::{name}", outcomes.random() < 0.9) for spec in hashes * trials]
            outcome = "passed" if all(row["status"] == "pass" for row in results) else "failed"
            test = TestRow(outcome, f"{file}::{name}", name, file, 1)
            writer.add_part(lay_out([(test, [Row(**row) for row in results])], {}))
        writer.save(path)


def result(spec_hash, scope_id, passed):
    verdict = {"status": "pass"} if passed else {"status": "hard_fail", "failure_class": "broken_code"}
    measured = {
        "score": float(passed),
        "explanation": "output.message contains 'refund'",
        "cost": 0.0,
        "duration_ms": 0,
    }
    identity = {"type": "content", "layer": 4, "spec_hash": spec_hash, "scope_id": scope_id}
    return {"assertion_id": spec_hash[:16], **verdict, **measured, **identity}


def seconds(action):
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        started = time.perf_counter()
        action()
        return time.perf_counter() - started


def measure(folder, rows, trials, edited):
    """The best times of json.load, pin and gate, taken in turns so that they meet the same noise."""
    before, now = folder / "before.json", folder / "now.json"
    write_report(before, rows, trials, spec_seed=0)
    write_report(now, rows, trials, spec_seed=int(edited))

    def load():
        with now.open(encoding="utf-8") as file:
            json.load(file)

    def pin():
        assert baseline.main(["pin", "--tag", "main", "--report", str(before)]) == 0

    def gate():
        arguments = ["--policy", str(folder / "policy.yaml"), "--report", str(now), "--baseline", "main"]
        assert policy.main(["evaluate", *arguments]) == 1

    rounds = [[seconds(action) for action in (load, pin, gate)] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main(rows=100_000):
    print(f"{rows:,} rows. Targets: at most 5x json.load, and at most 12x the time of a tenth of the rows.")
    print(f"{'':12}{'pin/load':>12}{'gate/load':>12}{'load growth':>14}{'pin growth':>14}{'gate growth':>14}")
    for name, shape in SHAPES.items():
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            os.environ["ATTEST_CACHE_DIR"] = temporary
            os.environ.pop("ATTEST_STORE_URL", None)
            (folder / "policy.yaml").write_text(POLICY)
            small = measure(folder, rows // 10, *shape)
            load, pin, gate = large = measure(folder, rows, *shape)
        growth = "".join(f"{big / little:>13.1f}x" for big, little in zip(large, small, strict=True))
        print(f"{name:12}{pin / load:>11.2f}x{gate / load:>11.2f}x{growth}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
