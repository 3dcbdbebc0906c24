"""How the page and statistics fare in a large store, and what recording adds to a pytest run.

python -m tests.bench.results [--results 1000000] [--run-size 1000] [--suite FILE] [--rounds 5]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from attestd.results.access import Results
from attestd.results.archive import Filters
from attestd.results.recording import Recording
from attestd.results.reviews import iso_time
from attestd.store.opening import DEFAULT_OWNER
from attestd.store.sqlite import SqliteDatabase
from attestd.wire.report import LenientRow, TestRow
from tests.results.serving import serving
from tests.support.engine import BIN, ROOT, isolated_environment

SMALL = 10_000
QUESTIONS = {
    "search in a run": lambda results: results.search("latest", Filters(text="test_99"), 100),
    "search in all runs": lambda results: results.find(Filters(text="test_1"), 100),
    "search in vain": lambda results: results.find(Filters(text="nowhere"), 100),
    "reviewed": lambda results: results.find(Filters(reviewed=True), 100),
    "groups": lambda results: results.groups("latest"),
    "changes": lambda results: results.changes("latest"),
    "trends": lambda results: results.trends(),
}
HELD_TO_TARGET = ("first page", "a run's statistics", "search in a run", "groups", "changes")
missed = []
# Times from the last test to the exit, engine shutdown included. A few percent drown in the noise of whole runs.
TIMER = """
import atexit, time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    outcome = yield
    start = time.perf_counter()
    atexit.register(lambda: print(f"\\nending {time.perf_counter() - start}"))
    return outcome
"""


def fill(folder, results, run_size):
    """The same recording under many run ids, with a tenth of the tests failing."""
    recording = Recording()
    for number in range(run_size):
        failed = number % 10 == 0
        rows = [
            LenientRow(f"check-{n}", "hard_fail" if failed and n == 0 else "pass", score=1.0, explanation="holds " * 10)
            for n in range(4)
        ]
        recording.add_test(TestRow("failed" if failed else "passed", f"tests/test_agent.py::test_{number}"), rows)
    with closing(SqliteDatabase(folder / "attestd.db")) as store, store.write() as db:
        db.execute("PRAGMA cache_size = -500000")
        in_one_transaction = SimpleNamespace(write=lambda: nullcontext(db))
        for run in range(max(results // run_size, 1)):
            recording.timestamp = iso_time(1.6e9 + 60 * run)
            recording.save(in_one_transaction, DEFAULT_OWNER, "bench", f"run-{run}")


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(rounds, *works):
    return [statistics.median(column) for column in zip(*([*map(seconds, works)] for _ in range(rounds)), strict=True)]


def reading(folder, large, run_size):
    stores = [folder / "small", folder / "large"]
    for store, results in zip(stores, (SMALL, large), strict=True):
        fill(store, results, run_size)
    print(f"{'':22}{SMALL:>12,}{large:>12,}   ratio")

    def line(name, small, big):
        print(f"{name:22}{small * 1000:9.1f} ms{big * 1000:9.1f} ms{big / small:8.2f}")
        if name in HELD_TO_TARGET and big > 2 * small:
            missed.append(name)

    views = {
        "first page": "/",
        "a run's statistics": "/stats?test_run_id=run-0",
        "all statistics": "/stats",
        "a run's page": "/runs/1",
        "a result's page": "/results/1",
        "flaky tests": "/flaky",
    }
    with serving(stores[0]) as small, serving(stores[1]) as big:
        for name, path in views.items():
            line(
                name,
                *interleaved(
                    41, *(lambda ui=ui, path=path: ui.http.get(path).raise_for_status() for ui in (small, big))
                ),
            )

    with (
        closing(SqliteDatabase(stores[0] / "attestd.db")) as small,
        closing(SqliteDatabase(stores[1] / "attestd.db")) as big,
    ):
        for name, ask in QUESTIONS.items():
            line(name, *interleaved(9, *(partial(ask, Results(store, DEFAULT_OWNER)) for store in (small, big))))

    def stats(store):
        command = [BIN / "attestd", "results", "stats", "--run", "run-0"]
        return lambda: subprocess.run(command, env=isolated_environment(store), check=True, capture_output=True)

    line("attestd results stats", *interleaved(3, *map(stats, stores)))


def recording(folder, suite, rounds):
    (folder / "timer.py").write_text(TIMER, encoding="utf-8")
    command = [BIN / "pytest", "-q", "-s", "-p", "no:cacheprovider", "-p", "timer", suite.name]
    endings = {"1": [], "": []}

    def run(off):
        environment = isolated_environment(folder / "recorded", ATTEST_NO_RECORDING=off, PYTHONPATH=folder)
        done = subprocess.run(command, cwd=suite.parent, env=environment, check=True, capture_output=True, text=True)
        endings[off].append(float(done.stdout.split("\nending ")[1].split()[0]))

    without, recorded = interleaved(rounds, lambda: run("1"), lambda: run(""))
    added = statistics.median(endings[""]) - statistics.median(endings["1"])
    print(f"\n{suite.name}: {without:.2f} s without recording, {recorded:.2f} s with: {recorded / without - 1:+.1%}")
    print(f"the end of the session takes {added * 1000:.0f} ms longer: {added / without:+.1%} of the run")
    if added >= 0.03 * without:
        missed.append("recording")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=1_000_000, help="in the large store; 0 skips this half")
    parser.add_argument("--run-size", type=int, default=1000)
    parser.add_argument("--suite", type=Path, default=ROOT.parent / "shared/bench/client_speed.py")
    parser.add_argument("--rounds", type=int, default=3, help="pytest runs each way; 0 skips this half")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.results:
            reading(Path(scratch), options.results, options.run_size)
        if options.rounds and options.suite.exists():
            recording(Path(scratch), options.suite.resolve(), options.rounds)
    sys.exit(f"missed the target: {', '.join(missed)}" if missed else 0)
