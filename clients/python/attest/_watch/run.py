"""`watch()` and the run that it gives."""

import os
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from msgspec.json import decode

from attest._engine.threads import in_thread
from attest._proto.traces import Trace, new_trace_id
from attest._scope import Scope, tell_worlds
from attest._watch import children, context, over_aiohttp, over_httpx, over_requests, unseen
from attest._watch.budget import Budget
from attest._watch.calls import FORKED
from attest._watch.fixture_file import FixtureFile
from attest._watch.host import Host
from attest._watch.patching import Hooks
from attest._watch.placeholder_keys import placeholder_keys
from attest._watch.state import WatchState
from attest.exceptions import AttestError, CaptureError, ReplayError, ReplayMissError
from attestd.traffic.watch import Watch
from attestd.wire.trace import mark_incomplete
from attestd.wire.values import encode

__tracebackhide__ = True

_HOOKS = Hooks(
    *context.HOOKS, *over_httpx.HOOKS, *over_aiohttp.HOOKS, *over_requests.HOOKS, *unseen.HOOKS, *children.HOOKS
)


class WatchedRun:
    """What an agent did inside `with watch()`. Give it to `expect`."""

    def __init__(
        self,
        replay: bool | str | os.PathLike[str],
        allow_unused: bool,
        agent_id: str | None,
        error_pattern: str | None,
        prices: tuple[float, float] | None,
    ) -> None:
        self._replay, self._allow_unused = replay, allow_unused
        self._agent_id, self._error_pattern = agent_id, error_pattern
        self._prices = prices
        self._state: WatchState | None = None
        self._file: FixtureFile | None = None
        self._trace: Trace | None = None

    @property
    def trace(self) -> Trace:
        """The whole run. Inside the block, the run so far."""
        if self._trace is not None:
            return self._trace
        state = self._started()
        self._catch_up(state, is_last=False)
        read = state.watch.trace(self._agent_id, self._error_pattern)
        if state.gaps and read.metadata:  # what was seen to go wrong says more than what the reader can guess
            guessed, read.metadata.recording_gaps = read.metadata.recording_gaps or [], None
        else:
            guessed = []
        for gap in [*state.gaps, *guessed]:
            mark_incomplete(read, gap)
        trace = Trace.from_dict(decode(encode(read)))
        if self._file:
            state.host.attach(trace, self._file)
        self._trace = None if state.is_open else trace
        return trace

    @property
    def env(self) -> dict[str, str]:
        """The variables that send another process's model calls to this watch. Children get them anyway."""
        if not (state := self._started()).is_open:
            raise RuntimeError("this watch has ended; use `run.env` inside the block")
        return children.variables_for(state, os.environ)

    @property
    def fixture(self) -> Path | None:
        """The file that is replayed or recorded."""
        return self._file.path if self._file else None

    def __enter__(self) -> Self:
        if self._state is not None:
            raise RuntimeError("a watch can be entered only once; call watch() again")
        host: Host = Scope.current.watch_host() if Scope.current else Host()
        outer = found if isinstance(found := context.owner(), WatchState) else None
        if self._replay is not False:
            self._file = self._open_fixture(host, outer)
        watch = self._file.kept.watch if self._file else Watch(new_trace_id())
        is_live = not watch.is_replaying and not (outer and outer.replayer)
        prices = self._prices or (outer and outer.budget and outer.budget.prices) or None
        budget = Budget(host, watch.name, prices) if is_live and host.has_budget() else None
        self._state = state = WatchState(watch, host, budget, outer)
        state.has_fixture = bool(self._file or (outer and outer.has_fixture))
        with ExitStack() as stack:
            if self._file and watch.is_replaying:
                stack.enter_context(placeholder_keys([self._file.path]))
            stack.enter_context(_HOOKS.installed())
            stack.enter_context(context.opened(state))
            tell_worlds("begin")
            stack.callback(tell_worlds, "end")
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stack.close()
        self._finish(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stack.close()
        if error is None and self._started().budget:
            await in_thread(self._catch_up, self._started(), True)
        self._finish(error)

    def _started(self) -> WatchState:
        if self._state is None:
            raise RuntimeError("this watch has not begun; write `with watch() as run:`")
        return self._state

    def _open_fixture(self, host: Host, outer: WatchState | None) -> FixtureFile:
        if outer and outer.has_fixture:
            raise ReplayError("a watch with a fixture cannot be inside another; leave `replay` out of the inner one")
        replay = self._replay
        label = replay if isinstance(replay, str) else None
        path = Path(replay).absolute() if isinstance(replay, os.PathLike) else host.fixture_path(label)
        try:
            file = FixtureFile(path, host, self._allow_unused)
        except ReplayError as error:
            host.stop(error)
            raise host.exception_for(error) from None
        host.attach(None, file)
        return file

    def _catch_up(self, state: WatchState, is_last: bool) -> None:
        for each in [state] if is_last else [each for each in context.OPEN if state in each.chain]:
            for wait in each.await_children:
                wait(is_last)
            for note in list(each.open_calls):
                note(is_last)
        if state.budget:
            state.budget.settle()
        if state.fork_called[0]:
            state.fork_called[0] = 0
            state.note_unseen(FORKED)

    def _finish(self, error: BaseException | None) -> None:
        state = self._started()
        if state.pid != os.getpid():  # a forked child has left the block
            return
        self._catch_up(state, is_last=True)
        if self._file:
            state.host.count(self._file.kept.use())
        if self._file and error is None and state.error is None:
            try:
                if failure := state.watch.failure():
                    raise ReplayMissError(failure)
                self._file.finish(list(state.gaps), self._agent_id)
            except (ReplayError, CaptureError) as problem:
                state.stop(problem)
        if state.error and not isinstance(error, KeyboardInterrupt | SystemExit):
            raise state.host.exception_for(state.error) from (None if isinstance(error, AttestError) else error)


def watch(
    *,
    replay: bool | str | os.PathLike[str] = False,
    allow_unused: bool = False,
    agent_id: str | None = None,
    error_pattern: str | None = None,
    prices: tuple[float, float] | None = None,
) -> WatchedRun:
    """Records what the code in a `with` or `async with` block asks of its models, as a trace.

    - `replay=True` records the calls in a fixture named after the test, and answers them from it in later runs. A
      string tells a test's watches apart. A `Path` names the file itself, and works outside pytest too.
    - `allow_unused` lets a replay pass although the agent made fewer calls than were recorded.
    - `agent_id` names the main agent.
    - A tool result that matches the regex `error_pattern` marks its call as failed.
    - `prices` are dollars for a million tokens, in and out. A budget uses them in place of the listed ones.
    """
    if not isinstance(replay, bool | str | os.PathLike) or replay == "":
        raise TypeError(f"replay takes True, a name or a Path, not {replay!r}")
    if prices is not None and not (len(prices) == 2 and all(0 <= price <= 1e9 for price in prices)):
        raise ValueError(f"prices takes two numbers of dollars, as in (2.0, 8.0), not {prices!r}")
    return WatchedRun(replay, allow_unused, agent_id, error_pattern, prices)
