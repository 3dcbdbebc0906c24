"""Real clusters on loopback, and checks that run while a test looks on."""

import json
import re
import subprocess
from contextlib import ExitStack, contextmanager
from hashlib import sha256

from tests.daemon.support import eventually
from tests.support.engine import BIN, isolated_environment
from tests.support.traces import run

_CLOCK_READINGS = re.compile(rb'"(?:timestamp|\w*duration_ms)": .*')


def fingerprint(report):
    """Of every byte of a report file but its readings of the clock."""
    digest = sha256()
    with report.open("rb") as file:
        while lines := file.readlines(2**20):
            digest.update(_CLOCK_READINGS.sub(b"", b"".join(lines)))
    return digest.hexdigest()


def write_questions(folder, count):
    """Runs that no cache takes for one another."""
    (folder / "runs.jsonl").write_text("".join(json.dumps(run(f"Answer {n}")) + "\n" for n in range(count)))


@contextmanager
def running(folder, command, cache="cache", piped=True, **variables):
    """One of the environment's programs."""
    output = subprocess.PIPE if piped else subprocess.DEVNULL
    program, *arguments = command.split()
    environment = isolated_environment(folder / cache, **variables)
    with subprocess.Popen(
        [BIN / program, *arguments], cwd=folder, env=environment, stdout=output, stderr=output, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder / "cluster"
        self._folder.mkdir()
        self.workers = []

    def __enter__(self):
        self.scheduler = self._start(
            "scheduler --port 0 --scheduler-file found.json", DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH=0
        )
        found = self._folder / "found.json"
        self.address = json.loads(eventually(lambda: found.exists() and found.read_text(), 120))["address"]
        return self

    def add_workers(self, count, **variables):
        """Each is one process with a cache folder of its own, which nothing restarts."""
        from distributed import Client

        for _ in range(count):
            command = f"worker {self.address} --nthreads 1 --no-nanny --local-directory ."
            self.workers.append(self._start(command, cache=f"cache-{len(self.workers)}", **variables))
        with Client(self.address) as client:
            client.wait_for_workers(len(self.workers), timeout=120)

    def _start(self, command, **more):
        # Even without a dashboard, there is an HTTP server.
        loopback = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        return self.enter_context(running(self._folder, f"dask {command} {loopback}", piped=False, **more))
