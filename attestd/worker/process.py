"""The parent's side of one worker. `Worker.run` blocks; a thread beside it watches the limits and does the killing."""

import pickle
import threading
import time
from contextlib import suppress
from math import inf
from typing import Any

from attestd.wire.limits import MAX_WORKER_MEMORY_BYTES, MIB
from attestd.worker.job import (
    BETWEEN_STEPS,
    CALL,
    HEADER_BYTES,
    NOT_STARTED,
    PID,
    RETURNED,
    SLOW_STEP,
    STEP,
    WAITING,
    Job,
    NoWorker,
    Progress,
    Stopped,
)
from attestd.worker.launch import Pipes, SharedMemory, Spawner

_LOOK_EVERY_S = 0.1
# A worker that is quick with every job still has its memory measured, at every so many looks.
_LOOKS_BETWEEN_WEIGHINGS = 20
# A larger worker is replaced, so that what one job left behind does not count against the next.
_RETIRE_AT_BYTES = MAX_WORKER_MEMORY_BYTES // 4
# The least that a step gets. It is enough for a check to load its library.
_SHORT_SLICE_S = 0.25
# What a lost attempt costs beyond the time that was measured: the first looks, and a new process.
_RESTART_S = 0.4
# With no figure, which would make a row differ from one run to the next.
_OVERRUN = "it did not finish in time"


def _send(pipes: Pipes, message: object) -> None:
    # Straight to the pipe, in frames: other threads run between them, and a large message is never copied whole.
    pickle.dump(message, pipes.jobs, pickle.HIGHEST_PROTOCOL)
    pipes.jobs.flush()


class _Schedule:
    """How much processor time each step of one job gets, and what the lost attempts at the job found out."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.left = job.seconds
        self.results: dict[int, object] = {}
        self.earlier: Progress | None = None
        self._is_rationed = False

    def seconds_for(self, step: int) -> float:
        if step == BETWEEN_STEPS:
            return max(self.job.seconds, _SHORT_SLICE_S)
        if self._is_first_slice(step):
            return _SHORT_SLICE_S
        is_postponed = self.earlier and step in self.earlier.postponed
        return max(self._share() if is_postponed else self.left / 2, _SHORT_SLICE_S)

    def note_loss(self, step: int, cause: str | None, seconds: float) -> None:
        """An attempt was lost at `step`, after `seconds`. With no `cause`, the step is not yet to blame."""
        _, stopped, postponed, reached = self.earlier or Progress({}, {}, set(), 0)
        is_overrun = cause == _OVERRUN
        if is_overrun and self._is_first_slice(step):
            postponed.add(step)
        elif cause:
            stopped[step] = cause
        self.earlier = Progress(self.results, stopped, postponed, max(step, reached))
        if self.job.steps_share_time:
            self.left -= seconds + _RESTART_S
            self._is_rationed |= is_overrun
            if self._share() <= _SHORT_SLICE_S:  # not worth another try
                stopped |= dict.fromkeys(self._waiting(), _OVERRUN)

    def _is_first_slice(self, step: int) -> bool:
        return self._is_rationed and self.earlier is not None and step > self.earlier.reached

    def _waiting(self) -> set[int]:
        return self.earlier.postponed - {*self.earlier.stopped, *self.results} if self.earlier else set()

    def _share(self) -> float:
        """One share is kept for whatever the job does after these steps."""
        waiting = len(self._waiting())
        return (self.left - waiting * _RESTART_S) / (waiting + 1)


class _Watch:
    """One attempt at a job, as the watching thread has seen it. Times are the worker's processor seconds."""

    looks = 0
    step: int | None = None
    step_began = first_seen = last_seen = 0.0
    limit = inf
    # The step at which the worker was killed, and why.
    killed: tuple[int, str] | None = None

    def __init__(self, schedule: _Schedule) -> None:
        self._schedule = schedule

    def overrun(self, step: int, now: float) -> str | None:
        if self.step is None or self.step == NOT_STARTED:
            self.first_seen = now
        if step != self.step:
            self.step, self.step_began = step, now
            self.limit = inf if step == NOT_STARTED else self._schedule.seconds_for(step)
        self.last_seen = now
        return _OVERRUN if now - self.step_began > self.limit else None


class Worker:
    """Runs one job at a time, and replaces its process whenever that is lost. Raises NoWorker.

    `space` is how many bytes of shared memory it should have for the jobs' data.
    """

    def __init__(self, launcher: Spawner, space: int = 0) -> None:
        self._launcher = launcher
        try:
            try:
                self._memory = SharedMemory(HEADER_BYTES + space)
            except OSError:  # a limit on the size of files holds for shared memory too
                self._memory = SharedMemory(HEADER_BYTES)
        except OSError as error:
            raise NoWorker(f"no shared memory for a worker process: {error.strerror}") from None
        self._header = memoryview(self._memory.map)[:HEADER_BYTES].cast("q")
        # A job's `data` that is built at the start of this space is never copied.
        self.space = memoryview(self._memory.map)[HEADER_BYTES:]
        self._pipes: Pipes | None = self._start()
        self._watch: _Watch | None = None
        self._is_bloated = self._is_abandoned = self._is_closed = False
        threading.Thread(target=self._watch_forever, name="attestd-watch", daemon=True).start()

    def run(self, job: Job) -> Any:
        """What the job's function returns, or raises. Raises Stopped if it is stopped outside its steps."""
        arguments, size = job.arguments, None
        if (data := job.data) is not None and len(data) > len(self.space):
            arguments = bytes(data), *arguments
        elif data is not None:
            size = len(data)
            if getattr(data, "obj", None) is not self._memory.map:
                self.space[:size] = data
        schedule, crashed_at = _Schedule(job), None
        while True:
            order = job.function, arguments, size, schedule.left if job.steps_share_time else inf, schedule.earlier
            watch = _Watch(schedule)
            if answer := self._attempt(job, order, watch, schedule.results):
                if answer[0] == RETURNED:
                    return answer[1]
                raise answer[1]
            step, cause = watch.killed or (self._header[STEP], "it crashed")
            if self._is_abandoned:
                raise Stopped("nobody is waiting for it")
            if step == WAITING:  # someone else killed it, and none of the job is to blame
                continue
            # Someone else may have killed the worker, so a crash counts only when it happens again.
            is_to_blame = watch.killed or crashed_at == step
            if is_to_blame and step == NOT_STARTED:
                raise NoWorker("a worker process ended as soon as it was started")
            if is_to_blame and (step == BETWEEN_STEPS or (schedule.earlier and step in schedule.earlier.stopped)):
                raise Stopped(cause)
            crashed_at = step
            schedule.note_loss(step, cause if is_to_blame else None, watch.last_seen - watch.first_seen)

    def abandon(self) -> None:
        """From any thread: makes the present `run` raise Stopped soon. The worker is then good only for `close`."""
        self._is_abandoned = True

    def close(self) -> None:
        self._is_closed = True
        self._end_process()
        self._memory.close()

    def _attempt(self, job: Job, order: object, watch: _Watch, results: dict[int, object]) -> tuple[int, Any] | None:
        """The worker's last message, or None if it died first."""
        if self._is_bloated:
            self._end_process()
        pipes = self._pipes = self._pipes or self._start()
        self._header[STEP] = NOT_STARTED
        self._watch = watch
        try:
            _send(pipes, order)
            while True:
                kind, value = pickle.load(pipes.answers)
                if kind == SLOW_STEP:
                    results[value[0]] = value[1]
                elif kind == CALL and job.on_call:
                    _send(pipes, job.on_call(value))
                else:
                    return kind, value
        except (OSError, EOFError, pickle.UnpicklingError):
            self._end_process()
            return None
        except BaseException:  # the rest of this answer must not be taken for the next job's
            self._end_process()
            raise
        finally:
            self._watch = None

    def _start(self) -> Pipes:
        self._header[PID] = 0
        try:
            return self._launcher.start(self._memory)
        except OSError as error:
            raise NoWorker(f"no worker process could be started: {error.strerror}") from None

    def _end_process(self) -> None:
        pipes, self._pipes, self._is_bloated = self._pipes, None, False
        if pipes:
            pipes.close()

    def _watch_forever(self) -> None:
        looks = 0
        while not self._is_closed:
            time.sleep(_LOOK_EVERY_S)
            looks += 1
            if watch := (self._watch if self._header[STEP] != WAITING else None):
                watch.looks += 1
            # Nearly every job is over before its second look, and costs nothing here.
            is_due = (watch and (watch.looks > 1 or self._is_abandoned)) or looks % _LOOKS_BETWEEN_WEIGHINGS == 0
            if is_due and self._pipes and (pid := self._header[PID]):
                self._look(pid, watch)

    def _look(self, pid: int, watch: _Watch | None) -> None:
        import psutil

        with suppress(psutil.Error):  # it has just died
            process = psutil.Process(pid)
            step, size = self._header[STEP], process.memory_info().rss
            self._is_bloated = size > _RETIRE_AT_BYTES
            if watch is None or step == WAITING:
                return
            cause = watch.overrun(step, sum(process.cpu_times()[:2]))
            if size > MAX_WORKER_MEMORY_BYTES:
                cause = f"it needs more than {MAX_WORKER_MEMORY_BYTES // MIB} MiB of memory"
            if (cause or self._is_abandoned) and self._watch is watch:
                watch.killed = step, cause or ""
                process.kill()
