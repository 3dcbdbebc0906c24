"""What the parent and a worker say to each other: pickles on two pipes, and one block of shared memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

# The shared memory starts with two 64-bit numbers that the worker writes: its process id and its present step.
# Any space after them holds a job's `data`.
PID, STEP = 0, 1
HEADER_BYTES = 16
# In place of a step's number, which starts at 1.
WAITING, NOT_STARTED, BETWEEN_STEPS = -2, -1, 0

# A worker's message is one of these and a value.
RETURNED, RAISED, SLOW_STEP, CALL = range(4)


class Job(NamedTuple):
    # A module-level function, or "module:name" for one that the parent should not have to import.
    function: Callable[..., Any] | str
    arguments: tuple[object, ...]
    # Of processor time. One step may take half of what is left, so that an endless one leaves time for the others.
    seconds: float
    # Bytes that reach the function, as its first argument, through shared memory if there is space.
    data: bytes | memoryview | None = None
    # If this is false, each step has `seconds` / 2 to itself, however many there are.
    steps_share_time: bool = True
    # Answers what the job asks of the parent, in the thread that waits for the job. See `calls`.
    on_call: Callable[[Any], object] | None = None


class Progress(NamedTuple):
    """What the earlier attempts at a job found out, by step number."""

    results: dict[int, object]
    # Why each of these steps was stopped.
    stopped: dict[int, str]
    # These outlasted a short slice, and run after the other steps of their list.
    postponed: set[int]
    # The furthest step that was begun.
    reached: int


class Stopped(Exception):
    """The job gave no result. The message says why, as in "it did not finish in time"."""


class NoWorker(Exception):
    """No worker process could be started. The message says why."""
