"""What the benchmarks share."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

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
