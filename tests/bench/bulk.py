"""`attestd check --report`: one process, `--jobs 2`, and two independent processes with half the runs each.

`--cluster` adds two Dask workers, and `--store` what a capped judge call costs PostgreSQL. Numbers are the sizes.
"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import TimeoutExpired

import psutil

from attestd.settings import Settings
from attestd.store.ledger import Amount, Cap, Ledger
from attestd.store.model_cache import ModelCache
from attestd.store.postgres import PostgresDatabase
from tests.bench.measuring import memory_mb
from tests.scale.generating import SUITE, write_runs
from tests.scale.support import Cluster, running
from tests.support.postgres import Postgres

TARGET = 0.85


def measure(folder, *commands):
    """Runs them at once, each on a new store: seconds, the first one's own CPU seconds, and each process's peak MB."""
    peaks, own_cpu = {}, 0
    with tempfile.TemporaryDirectory(dir=folder) as out, ExitStack() as stack:
        started = time.perf_counter()
        checks = [
            stack.enter_context(
                running(
                    folder, f"attestd check {words} --suite suite.yaml --report {out}/{n}.json", f"{out}/{n}", False
                )
            )
            for n, words in enumerate(commands)
        ]
        while alive := [check for check in checks if check.poll() is None]:
            with suppress(psutil.Error, OSError, IndexError):  # one has just ended
                own_cpu = sum(psutil.Process(alive[0].pid).cpu_times()[:2])
                for check in alive:
                    for process in psutil.Process(check.pid), *psutil.Process(check.pid).children():
                        peaks[process.pid] = memory_mb(process.pid)
            with suppress(TimeoutExpired):
                alive[0].wait(0.2)
        assert all(check.returncode == 1 for check in checks)
        return time.perf_counter() - started, own_cpu, list(peaks.values())


def compare(folder, size, address):
    halves = [write_runs(folder / f"{seed}.jsonl", size // 2, seed).name for seed in range(2)]
    both = " ".join(halves)
    ways = {
        "two independent": [f"{half} --jobs 1" for half in halves],
        "--jobs 2": [f"{both} --jobs 2"],
        "one process": [f"{both} --jobs 1"],
    }
    if address:
        ways["--cluster, 2 workers"] = [f"{both} --cluster {address}"]
    measured = {name: measure(folder, *commands) for name, commands in ways.items()}
    shares = {name: measured["two independent"][0] / seconds for name, (seconds, _, _) in measured.items()}
    for name, (seconds, own_cpu, peaks) in measured.items():
        ceiling = f"{size / own_cpu:,.0f}" if name.startswith("--") else ""
        figures = f"{size / seconds:10,.0f}{shares[name]:8.0%}{max(peaks):12.0f}{sum(peaks):9.0f}{ceiling:>10}"
        print(f"{size:8,}  {name:22}{figures}", flush=True)
    return shares["--jobs 2"]


def store_costs(calls=500):
    with Postgres() as server, closing(PostgresDatabase(server.url())) as store:
        ledger, cache = Ledger(store, ""), ModelCache(store, Settings(), "", "judge")
        ledger.balance("run")
        started = time.perf_counter()
        for number in range(calls):
            ledger.reserve({"run": Cap(calls)}, Amount(1))
            ledger.adjust(["run"], Amount())
            cache.put(str(number), bytes(400))
        each = (time.perf_counter() - started) / calls
    print(f"\nThe writes of one capped judge call, over a Unix socket and without fsync: {each * 1000:.1f} ms")


def main():
    sizes = [int(word) for word in sys.argv[1:] if word.isdecimal()] or [10_000, 100_000]
    print(f"{'traces':>8}  {'':22}{'traces/s':>10}{'share':>8}{'largest MB':>12}{'all MB':>9}{'ceiling':>10}")
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, address = Path(name), None
        (folder / "suite.yaml").write_text(SUITE)
        if "--cluster" in sys.argv:
            cluster = stack.enter_context(Cluster(folder))
            cluster.add_workers(2)
            address = cluster.address
        *_, share = [compare(folder, size, address) for size in sizes]
    print("ceiling: traces for each CPU second of the command's own process. MB leaves out a cluster's processes.")
    if "--store" in sys.argv:
        store_costs()
    if share < TARGET:
        sys.exit(f"--jobs 2 reached {share:.0%} of two independent processes; the target is {TARGET:.0%}")


if __name__ == "__main__":
    main()
