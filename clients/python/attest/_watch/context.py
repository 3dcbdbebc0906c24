"""Which watch the running code belongs to.

Tasks inherit it with their context, and a thread pool's job gets that of the code that submitted it. A plain thread
belongs to the watch that started it only while no other is open, since it may be a worker that serves them all.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

from attest._context import using
from attest._watch.patching import Hook
from attest._watch.state import WatchState


class Owner(Enum):
    UNKNOWN = "unknown"
    # The lower layers of a call that is being copied already. A thread that they start may later do other work.
    COPIED = "copied"
    # The listener's thread, which passes on calls that it copies itself.
    LISTENER = "listener"


_OWNER: ContextVar[WatchState | Owner | None] = ContextVar("attest_watch", default=None)
_STARTERS: WeakKeyDictionary[threading.Thread, WatchState | Owner] = WeakKeyDictionary()
OPEN: list[WatchState] = []


def owner() -> WatchState | Owner:
    if (found := _OWNER.get()) is not None:
        return _still_open(found)
    found = _still_open(_STARTERS.get(threading.current_thread(), Owner.UNKNOWN))
    if isinstance(found, WatchState) and not set(OPEN) <= set(found.chain):
        return Owner.UNKNOWN
    return found


def _still_open(found: WatchState | Owner) -> WatchState | Owner:
    if isinstance(found, Owner):
        return found
    return next((state for state in found.chain if state.is_open), Owner.UNKNOWN)


@contextmanager
def opened(state: WatchState) -> Iterator[None]:
    before = _OWNER.get()
    OPEN.append(state)
    _OWNER.set(state)
    try:
        yield
    finally:
        state.is_open = False
        OPEN.remove(state)
        _OWNER.set(before)  # not `reset`: an async fixture may end in another context than it began in


def is_exempt(found: WatchState | Owner) -> bool:
    return found in (Owner.COPIED, Owner.LISTENER)


def unwatched(reason: Owner = Owner.COPIED) -> AbstractContextManager[None]:
    return using(_OWNER, reason)


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    _STARTERS[thread] = Owner.UNKNOWN if (starter := owner()) is Owner.COPIED else starter
    # Some builds of Python give a thread a copy of its starter's context.
    with using(_OWNER, None):
        start(thread)


def _submit(submit: Callable[..., Any], pool: object, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    submitter = owner()

    def job() -> Any:
        with using(_OWNER, submitter):
            return function(*args, **kwargs)

    return submit(pool, job)


HOOKS = (
    Hook("threading", "Thread.start", _start_thread),
    Hook("concurrent.futures.thread", "ThreadPoolExecutor.submit", _submit),
)
