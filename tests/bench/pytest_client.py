"""The Python client's speed, through real pytest runs.

python -m tests.bench.pytest_client [PYTHON]

PYTHON is an interpreter that has pytest and another Attest client, such as attest-ai 0.9.0. It drives our engine.
"""

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.engine import ENGINE, ROOT, isolated_environment

ROUNDS = 3
# name: (tests, steps, rows in each step's result)
SHAPES = {"3 steps": (300, 3, 1), "40 steps": (200, 40, 15), "2,000 steps": (15, 2000, 5)}
SUITE = """
import statistics, time
import pytest
from attest import AgentResult, TraceBuilder, expect

SECONDS = []

@pytest.mark.parametrize("number", range({0}))
def test_parcel(attest, number):
    builder = TraceBuilder("desk")
    for page in range({1}):
        note = f"parcel {{number}} is waiting at the depot in Zürich " * 2
        rows = [dict(id=row, kg=row / 7, note=note) for row in range({2})]
        builder.add_tool_call("search", args=dict(page=page), result=dict(rows=rows))
    run = AgentResult(trace=builder.set_output(message=f"PX-{{number}} left Lyon").set_metadata(cost_usd=0.002).build())
    start = time.perf_counter()
    chain = expect(run).output_contains(f"PX-{{number}}").output_forbids(["sorry"]).required_tools(["search"])
    assert attest.evaluate(chain.cost_under(1)).pass_count == 4
    SECONDS.append(time.perf_counter() - start)

def teardown_module():
    print("median evaluate ms", statistics.median(SECONDS) * 1000)
"""
SLOW_IMPORT = """
import time
time.sleep(1.5)
from attest import TraceBuilder, expect
imported = time.perf_counter()

def test_first(attest):
    attest.evaluate(expect(TraceBuilder().set_output(message="hi").build()).output_contains("hi"))
    print("median evaluate ms", (time.perf_counter() - imported) * 1000)
"""


def pytest(python, folder, *arguments):
    """Returns the run's output and its seconds."""
    env = isolated_environment(folder / "cache", ATTEST_ENGINE_PATH=ENGINE, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    start = time.perf_counter()
    run = subprocess.run(
        [python, "-m", "pytest", "-qs", "-p", "no:cacheprovider", *arguments],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert run.returncode in (0, 5), run.stdout + run.stderr
    return run.stdout, time.perf_counter() - start


def evaluate_ms(python, folder, *arguments):
    output, _ = pytest(python, folder, "-p", "attest", *arguments)
    return float(re.search(r"median evaluate ms (\S+)", output)[1])


def main(other=None):
    with TemporaryDirectory() as name:
        folder = Path(name)
        # Naming any plugin makes pytest search the entry points, so the baseline names a module that does nothing.
        pairs = [[pytest(sys.executable, folder, "-p", name)[1] for name in ("attest", "colorsys")] for _ in range(10)]
        print(f"an empty run takes {min(a for a, _ in pairs) / min(b for _, b in pairs):.3f}x as long with the plugin")

        (folder / "test_start.py").write_text(SLOW_IMPORT)
        # Naming one test holds the engine back until collection ends.
        early, late = (
            evaluate_ms(sys.executable, folder, name) for name in ("test_start.py", "test_start.py::test_first")
        )
        print(f"after a slow import, the first verdict comes {late / early:.1f}x sooner for the engine's early start")

        suites = {name: SUITE.format(*shape) for name, shape in SHAPES.items()}
        if (shared := ROOT.parent / "shared/bench/client_speed.py").exists():
            suites[shared.name] = shared.read_text()
        print(f"{'evaluate':18}{'ms':>9}{'other ms':>10}{'speed-up':>10}")
        for name, suite in suites.items():
            (folder / "test_suite.py").write_text(suite, encoding="utf-8")
            pythons = [sys.executable, other] if other else [sys.executable]
            rounds = [[evaluate_ms(python, folder, "test_suite.py") for python in pythons] for _ in range(ROUNDS)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:18}{ours:9.3f}" + "".join(f"{ms:10.3f}{ms / ours:9.2f}x" for ms in theirs))


if __name__ == "__main__":
    main(*sys.argv[1:])
