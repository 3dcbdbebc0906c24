"""Child processes reach their watch through a loopback listener, which the SDKs' base URL variables name.

The variables go into each child's environment, and not into this process's. So watches that are open at once do not
share them, and a client that is built here during a watch does not keep the listener's address.
"""

import inspect
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from attest._context import starting_engine
from attest._environment import lending
from attest._watch.calls import Call, note_unseen_in, refusal
from attest._watch.context import OPEN, Owner, owner, unwatched
from attest._watch.patching import Hook
from attest._watch.state import WatchState
from attestd.traffic.watch import Forward, Reply
from attestd.wire.exchange import Exchange
from attestd.wire.trace import Gap

if TYPE_CHECKING:
    from attestd.traffic.listener import Listener

_OUTLIVED = Gap(
    "a model was called by a child process that an earlier watch had started",
    "Start that process inside this watch.",
)
_SECONDS_TO_FINISH = 5
_ENV_POSITION = 11
_STARTING = threading.Lock()
# Never closed: a child that outlives its watch must still reach its model.
_SERVING = ExitStack()


class _Bridge:
    """What the listener takes for a watch."""

    def __init__(self, state: WatchState) -> None:
        self._state: WatchState | None = state
        self._was_replay = state.replayer is not None
        self._calls: dict[int, Call] = {}
        self._changed = threading.Condition()
        state.await_children.append(self._wait)

    def before(self, exchange: Exchange, credentials: list[str]) -> Forward | Reply:
        if self._state and self._state.is_open:
            exchange.status = 0
            if reply := (call := Call(self._state, exchange, credentials).admit()).reply:
                return reply
            self._calls[id(exchange)] = call
        elif error := note_unseen_in(list(OPEN), _OUTLIVED):
            return refusal(str(error))
        elif self._was_replay:
            return refusal("the replay that this process was started in has ended")
        return Forward(exchange)

    def after(self, forward: Forward) -> None:
        with self._changed:
            if call := self._calls.pop(id(forward.exchange), None):
                call.end(None)
            self._changed.notify_all()

    def note_problem(self, cause: str) -> None:
        for state in self._state.chain if self._state else ():
            state.watch.note_problem(cause)

    def has_room_for(self, size: int) -> bool:
        return self._state is None or self._state.watch.has_room_for(size)

    def add_spans(self, spans: object) -> None:
        """A child's own exporter is left as it is, so none come."""

    def _wait(self, is_last: bool) -> None:
        """A child may have its reply, and have exited, a moment before the listener is done with it."""
        with self._changed:
            self._changed.wait_for(lambda: not self._calls, _SECONDS_TO_FINISH)
            if is_last:
                self._state = None


@cache
def _listener(pid: int) -> "Listener":
    from attestd.traffic.listener import Listener

    with unwatched(Owner.LISTENER):
        return Listener()


def variables_for(state: WatchState, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to this environment."""
    addresses = {name: value for name, value in environment.items() if name.lower().endswith(("_url", "_proxy"))}
    if state.listener_urls and environment.get("OPENAI_BASE_URL", "").startswith(tuple(state.listener_urls)):
        return {}
    with _STARTING:
        if (key := frozenset(addresses.items())) not in state.child_variables:
            variables = _SERVING.enter_context(_listener(os.getpid()).serving(_Bridge(state), addresses))
            del variables["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
            state.child_variables[key] = variables
            state.listener_urls.append(variables["OPENAI_BASE_URL"].partition("/openai")[0])
        return dict(state.child_variables[key])


def _current_variables(environment: Mapping[str, str]) -> dict[str, str]:
    state = owner()
    if not isinstance(state, WatchState) or starting_engine.get() or state.pid != os.getpid():
        return {}
    return variables_for(state, environment)


def _popen(start: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if len(args) > _ENV_POSITION:
        kwargs |= zip(list(inspect.signature(start).parameters)[_ENV_POSITION:], args[_ENV_POSITION:], strict=False)
    given = os.environ if kwargs.get("env") is None else kwargs["env"]
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    if variables := _current_variables(environment):
        kwargs["env"] = environment | variables
    start(*args[:_ENV_POSITION], **kwargs)


def _inheriting(start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For the ways to start a process that take no environment."""
    with lending(_current_variables(os.environ)):
        return start(*args, **kwargs)


HOOKS = (
    Hook("subprocess", "Popen.__init__", _popen),
    Hook("os", "system", _inheriting),
    Hook("multiprocessing.process", "BaseProcess.start", _inheriting),
)
