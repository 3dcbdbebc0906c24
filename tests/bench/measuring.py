"""What the benchmarks share."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.engine import EngineProcess, isolated_environment


@contextmanager
def fresh_engine(**variables):
    with tempfile.TemporaryDirectory() as cache_dir:
        engine = EngineProcess(isolated_environment(cache_dir, **variables))
        engine.initialize()
        yield engine
        engine.finish()


def memory_mb(pid, field="VmHWM"):
    """Peak resident memory, or with "VmRSS" the current figure. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def memory_with_workers_mb(pid, field="VmHWM"):
    """The sum over a process and all that it started. Pages that they share count more than once."""
    return sum(memory_mb(each, field) for each in [pid, *(child.pid for child in psutil.Process(pid).children(True))])
