"""`--jobs`: worker processes on this machine, which talk over pipes and files and open no port."""

import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp

from attestd.bulk.chunks import Chunk, Digest
from attestd.bulk.ordering import WorkersFailed, always_lost
from attestd.bulk.worker import Order, fulfil

_ATTEMPTS = 4


class Processes:
    def __init__(self, order: Order, count: int) -> None:
        self._order = order
        self._count = count
        self._folder = mkdtemp(prefix="attestd-check-")
        self._pool = self._new_pool()

    def window(self) -> int:
        return 3 * self._count

    def submit(self, chunk: Chunk) -> Callable[[], Digest]:
        return partial(self._digest, chunk, self._start(chunk))

    def close(self) -> None:
        # They hold nothing that is not stored, and after Ctrl-C they should make no more calls.
        for process in multiprocessing.active_children():
            process.kill()
        self._pool.shutdown()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _set_up, (self._folder,))

    def _start(self, chunk: Chunk) -> Future[str]:
        task = partial(_fulfil_to_file, self._order, chunk, self._folder)
        with suppress(BrokenProcessPool):
            return self._pool.submit(task)
        # One lost worker ends its whole pool.
        self._pool.shutdown()
        self._pool = self._new_pool()
        return self._pool.submit(task)

    def _digest(self, chunk: Chunk, started: Future[str]) -> Digest:
        for attempt in range(_ATTEMPTS):
            try:
                path = Path((self._start(chunk) if attempt else started).result())
                digest: Digest = pickle.loads(path.read_bytes())
                path.unlink()
            except BrokenProcessPool:
                continue
            except OSError as fault:
                raise WorkersFailed(f"a worker could not hand its results over: {fault}") from None
            return digest
        raise always_lost(chunk)


def _set_up(folder: str) -> None:
    def end_with_the_command() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_command, daemon=True).start()


def _fulfil_to_file(order: Order, chunk: Chunk, folder: str) -> str:
    """The pool would wait for ever for the rest of a long answer whose worker was killed. A name is sent whole."""
    with NamedTemporaryFile(dir=folder, delete=False) as file:
        pickle.dump(fulfil(order, chunk), file)
    return file.name
