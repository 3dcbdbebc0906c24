"""The running test. It is one global, so that the threads and tasks that a test starts belong to it too.

Cases and trials that run at the same time each have a scope in their context, which goes before the global.

Chains and the runner both import this module, so it cannot name their types.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from typing import Any, ClassVar

_CREATING = threading.Lock()
CONCURRENT_SCOPE: "ContextVar[Scope | None]" = ContextVar("attest_scope", default=None)


class _HasCurrent(type):
    _current: "Scope | None" = None

    @property
    def current(cls) -> "Scope | None":
        return CONCURRENT_SCOPE.get() or cls._current

    @current.setter
    def current(cls, scope: "Scope | None") -> None:
        if CONCURRENT_SCOPE.get():
            CONCURRENT_SCOPE.set(scope)
        else:
            cls._current = scope


class Scope(metaclass=_HasCurrent):
    """One attempt at one test, from the setup of its fixtures to their teardown."""

    # The file that keeps the judges' answers about a watched trace, by the trace's `id()`.
    fixture_of_trace: ClassVar[dict[int, Any]] = {}
    # The simulated worlds that are running in this process.
    worlds: ClassVar[list[Any]] = []

    def __init__(self, test_id: str, file: str, line: int, watch_host: Callable[["Scope"], Any]) -> None:
        self.test_id = test_id
        self.file = file
        self.line = line
        # The chains that this test built or extended, and so has to evaluate.
        self.chains: set[Any] = set()
        self.function: Callable[..., object] | None = None
        # Verdicts that nobody has enforced yet, and the failures and skips of those that were: see `outcomes.settle`.
        self.pending_verdicts: dict[Callable[[], Any], None] = {}
        self.raised_outcomes: list[BaseException] = []
        self.is_passing = True
        self.marker_mistake: str | None = None
        self.min_pass_rate: float | None = None
        self.budget: dict[str, float | None] | None = None
        # How many of its cases or trials may run at once, and whether this is one that does.
        self.concurrency = 1
        self.is_concurrent = False
        # The pytest fixtures that were set up for this test alone, each with those that it takes.
        self.own_fixtures: dict[str, tuple[str, ...]] = {}
        # What the test's body raised.
        self.failure: BaseException | None = None
        # How many watches have taken a fixture, by its stem, label and trial.
        self.watch_counts: Counter[object] = Counter()
        # The runner's `Attempt`, once the test evaluates something.
        self.attempt: Any = None
        # Stands for this test's trials, which have copies of this scope.
        self._trials = object()
        self._make_host, self._host = watch_host, None
        # The file of this test's last watch that had a fixture.
        self.last_fixture: Any = None
        # The failures and skips that end this test even if they are caught, or expected by `xfail`.
        self.stops: list[BaseException] = []
        # Each ends an `attest_replay` or an `attest_world`. It is told whether the test has raised.
        self.cleanups: list[Callable[[bool], None]] = []
        # Whether it runs once for each fault that could strike its worlds, and whether its own marker says so.
        self.tries_faults = self.needs_faults = False
        # The label of the fault that is injected into this run.
        self.fault = ""
        # Told of each world that starts, in a run with an injected fault.
        self.on_world: Callable[[Any], None] | None = None
        # How many unnamed `matches_approved()` each trial has met, their files, and those that have been written.
        self.approval_counts: Counter[int] = Counter()
        self.approval_files: dict[Any, Any] = {}
        self.written_files: list[str] = []

    def for_trial(self, attempt: Any) -> "Scope":
        """A trial has its own chains and watches, and shares all that ends or limits the test."""
        trial = copy(self)
        trial.attempt, trial.chains, trial._host = attempt, set(), None
        return trial

    def watch_host(self) -> Any:
        """The runner's `Host` for this test's watches."""
        with _CREATING:
            self._host = self._host or self._make_host(self)
            return self._host

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """For one trial. Ends the replays and worlds that began in it, and a miss takes the place of what it raised.

        Worlds that began earlier go back to how the first trial found them.
        """
        for world in [*self.worlds]:
            if world._owner is None:
                world._served.begin_trial(self._trials)
        earlier, has_raised = len(self.cleanups), True
        try:
            yield
            has_raised = False
        finally:
            self.run_cleanups(has_raised, earlier)

    def run_cleanups(self, has_raised: bool, keep: int = 0) -> None:
        while len(self.cleanups) > keep:
            self.cleanups.pop()(has_raised)


def visible_worlds() -> list[Any]:
    """Those that all code shares, and those of this case or trial."""
    return [world for world in [*Scope.worlds] if world._owner in (None, CONCURRENT_SCOPE.get())]


def tell_worlds(event: str) -> None:
    """One of the events in `attestd.world.visits`, by which a world tells the agent's requests from the test's."""
    for world in visible_worlds():
        world._served.note(event)
