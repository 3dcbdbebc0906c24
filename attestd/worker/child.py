"""A worker's own process: it runs one job after another, until its parent closes the pipe or dies."""

import gc
import mmap
import os
import pickle
import signal
import sys
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import BinaryIO, NoReturn

from attestd.heap import tune_heap
from attestd.worker import steps
from attestd.worker.job import (
    BETWEEN_STEPS,
    CALL,
    HEADER_BYTES,
    PID,
    RAISED,
    RETURNED,
    SLOW_STEP,
    STEP,
)

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_PR_SET_PDEATHSIG = 1
# Where the system cannot end a worker with its parent, this is the longest that one native call may last.
_LONGEST_NATIVE_CALL_S = 600

_function = cache(resolve_name)


def main(arguments: list[str]) -> NoReturn:
    """The arguments are the parent's process id, a function that loads what jobs will need, and the shared memory's
    name and size.

    With no memory named, this process is a template, which forks a worker whenever the parent asks for one.
    """
    parent, warm_up, *memory = arguments
    for number in (signal.SIGINT, signal.SIGTERM):  # often sent to the whole group, and the parent's to handle
        signal.signal(number, signal.SIG_IGN)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    answers = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)  # only answers may reach the parent, whatever a library prints
    gc.disable()  # imports make no garbage
    _function(warm_up)()
    tune_heap()
    gc.enable()
    if sys.platform == "win32":
        _serve(int(parent), _STDIN, answers, mmap.mmap(-1, int(memory[1]), memory[0]))
    elif memory:
        _serve(int(parent), _STDIN, answers, mmap.mmap(int(memory[0]), 0))
    else:
        _fork_on_request(int(parent))


if sys.platform != "win32":

    def _fork_on_request(parent: int) -> NoReturn:
        import socket

        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
        requests = socket.socket(fileno=_STDIN)
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            with suppress(OSError):  # the parent then finds the worker's pipe closed
                if not os.fork():
                    requests.close()
                    _serve(parent, descriptors[0], descriptors[1], mmap.mmap(descriptors[2], 0))
            for descriptor in descriptors:
                os.close(descriptor)
        os._exit(0)


def _serve(parent: int, jobs_pipe: int, answers_pipe: int, memory: mmap.mmap) -> NoReturn:
    try:
        _confine(parent)
        header, data = memoryview(memory)[:HEADER_BYTES].cast("q"), memoryview(memory)[HEADER_BYTES:]
        header[PID] = os.getpid()
        with open(jobs_pipe, "rb") as jobs, open(answers_pipe, "wb") as answers:
            while True:
                _run_next_job(jobs, answers, header, data)
                steps.current = None
    finally:
        os._exit(0)


def _run_next_job(jobs: BinaryIO, answers: BinaryIO, header: memoryview, data: memoryview) -> None:
    def send(kind: int, value: object) -> None:
        answers.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        answers.flush()

    def call_parent(request: object) -> object:
        send(CALL, request)
        return pickle.load(jobs)

    function, arguments, size, seconds, earlier = pickle.load(jobs)
    function = _function(function) if isinstance(function, str) else function
    steps.current = steps.Attempt(header, seconds, earlier, lambda *saved: send(SLOW_STEP, saved), call_parent)
    header[STEP] = BETWEEN_STEPS
    try:
        send(RETURNED, function(*arguments) if size is None else function(data[:size], *arguments))
    except Exception as error:
        send(RAISED, _portable(error))


def _portable(error: Exception) -> Exception:
    """The error, or one that names its type if it cannot be pickled. `worker_frames` says where it came from."""
    import traceback

    places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(type(error).__name__)
    vars(error)["worker_frames"] = places
    return error


def _confine(parent: int) -> None:
    """A worker must not outlive its parent, even in the middle of an endless job, nor leave a trace in a core file."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.kill(parent, 0)  # raises if the parent was gone before that
    else:
        import threading

        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> NoReturn:
    import faulthandler
    import time

    import psutil

    while psutil.pid_exists(parent):
        # Native code can keep this thread from running, but not faulthandler's own.
        faulthandler.dump_traceback_later(_LONGEST_NATIVE_CALL_S, exit=True)
        time.sleep(0.5)
    os._exit(0)
