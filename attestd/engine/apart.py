"""Runs work that may never end in a copy of this process: native code can be stopped in no other way."""

import os
import pickle
import signal
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import anyio
from anyio.lowlevel import RunVar, checkpoint

from attestd.wire.errors import Refusal
from attestd.wire.limits import MAX_CHECK_MEMORY_BYTES, MIB

T = TypeVar("T")

# For each queue. Users have their own, so that nobody's checks run out of time behind another's.
_MOST_AT_ONCE = 8
_places: RunVar[defaultdict[str, anyio.Semaphore]] = RunVar("places")


class Stopped(Exception):
    """The work gave no result. The message says why."""


async def run_apart(work: Callable[[], T], seconds: float, queue: str) -> T:
    """Other sessions are served meanwhile. The work changes nothing in this process, and ends if this is cancelled."""
    if sys.platform == "win32":
        return work()  # there is no daemon to hold up, and a client restarts an engine that does not answer
    if (places := _places.get(None)) is None:
        _places.set(places := defaultdict(lambda: anyio.Semaphore(_MOST_AT_ONCE)))
    await checkpoint()  # on stdio the loop's clock stood still until now
    with anyio.move_on_after(seconds):
        async with places[queue]:
            try:
                answer, status = await _answer_of_child(work, seconds)
            except OSError as error:
                raise Stopped(f"no process could be started for it: {error.strerror}") from None
        if status == 0:
            outcome: T | Refusal = pickle.loads(answer)
            if isinstance(outcome, Refusal):
                raise outcome
            return outcome
        if status != -signal.SIGALRM:
            raise Stopped(f"it crashed, or needs more than {MAX_CHECK_MEMORY_BYTES // MIB} MiB of memory")
    raise Stopped(f"it did not finish in {seconds:.1f} s")


if sys.platform != "win32":

    async def _answer_of_child(work: Callable[[], object], seconds: float) -> tuple[bytes, int]:
        reading, writing = os.pipe()
        with open(reading, "rb", buffering=0) as pipe:  # noqa: ASYNC230
            try:
                if not (child := os.fork()):
                    _be_child(work, writing, seconds)
            finally:
                os.close(writing)
            answer = b""
            try:
                while True:
                    await anyio.wait_readable(reading)
                    if not (chunk := pipe.read(MIB)):
                        break
                    answer += chunk
            finally:
                os.kill(child, signal.SIGKILL)  # a child that has closed its pipe has its exit code already
                status = os.waitpid(child, 0)[1]  # noqa: ASYNC222
        return answer, os.waitstatus_to_exitcode(status)

    def _be_child(work: Callable[[], object], pipe: int, seconds: float) -> NoReturn:
        try:
            _confine(pipe, seconds)
            try:
                outcome = work()
            except Refusal as refusal:
                outcome = refusal
            with open(pipe, "wb", closefd=False) as answer:
                pickle.dump(outcome, answer)
            os._exit(0)
        finally:
            os._exit(1)

    def _confine(pipe: int, seconds: float) -> None:
        import resource

        # It must end by itself if the engine is killed, and keep no client's connection open.
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL if number == signal.SIGALRM else signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        signal.set_wakeup_fd(-1)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {pipe}:
            with suppress(OSError):
                os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError, ValueError):  # not Linux, or under a lower limit already
            used = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MAX_CHECK_MEMORY_BYTES,) * 2)
