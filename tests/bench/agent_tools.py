"""A call of an MCP tool against the command that does the same, and a long run against a short one.

python -m tests.bench.agent_tools
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.agent_tools.support import FIND, connected, transcript
from tests.support.engine import BIN, isolated_environment

SIZES, MOST_GROWTH = (3, 300, 3000), 20
STATEMENTS = ["required_tools(['find_order'])", "grounded(['order_id'])", "tool_cardinality('refund', at_most=1)"]


def ms(work, rounds=5):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def main():
    with TemporaryDirectory() as name:
        folder, figures = Path(name), {}
        environment = isolated_environment(folder / "cache")
        began = time.perf_counter()
        with connected(folder, environment) as call:
            print(f"start and list the tools: {(time.perf_counter() - began) * 1000:.0f} ms")
            for size in SIZES:
                (folder / "run.json").write_text(json.dumps(transcript(*[FIND] * size)))
                command = [BIN / "attest", "trace", "show", "run.json"]
                figures[size] = (
                    ms(lambda: call("show_run", trace_path="run.json")),
                    ms(lambda: call("run_contract", trace_path="run.json", statements=STATEMENTS)),
                    ms(lambda: subprocess.run(command, cwd=folder, env=environment, capture_output=True), 1),  # noqa: B023
                )
                print(
                    "{:5} calls: show_run {:.1f} ms, run_contract {:.1f} ms, `trace show` {:.0f} ms".format(
                        size, *figures[size]
                    )
                )
    growth = max(large / small for large, small in zip(figures[3000], figures[300], strict=True))
    print(f"ten times the calls take at most {growth:.1f} times as long")
    sys.exit(growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
