"""Calls a test's function several times at once, for its cases or its trials.

pytest runs one item at a time, so this happens inside one item, whose function is swapped for a driver. The driver
gives each call a thread, with its own `Scope` in its context. An async function is handed from there to the test's
event loop, so the code that drives the calls is the same for both kinds.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, NoReturn

import pytest

from attest._context import using
from attest._runner.outcomes import outcome_exception
from attest._scope import CONCURRENT_SCOPE, Scope

__tracebackhide__ = True

# Calls the test's function, with these arguments in place of the item's own, and waits for it.
Call = Callable[..., None]

_STRAY = (
    "a thread that belongs to none of the concurrent cases or trials used Attest; "
    "start it with asyncio.to_thread or contextvars.copy_context().run, or leave the concurrency out"
)


class Stopped(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """An async call did not run to its end."""


def error_of(work: Callable[[], object]) -> BaseException | None:
    try:
        work()
    except BaseException as error:
        return error
    return None


@contextmanager
def driven(item: pytest.Function, drive: Callable[[Call], None]) -> Iterator[None]:
    """While this is open, running the item runs `drive`."""
    function = item.obj

    def run(**arguments: Any) -> None:
        drive(lambda **own: function(**arguments | own))

    async def attempt(scope: Scope | None, arguments: dict[str, Any]) -> BaseException | None:
        with using(CONCURRENT_SCOPE, scope):
            try:
                await function(**arguments)
            except (Exception, BaseExceptionGroup, pytest.fail.Exception, pytest.skip.Exception) as error:
                return error  # raised here, some of these would cancel the other calls
        return None

    async def run_async(**arguments: Any) -> None:
        from anyio import from_thread, to_thread

        def call(**own: Any) -> None:
            try:
                error = portal.call(attempt, CONCURRENT_SCOPE.get(), arguments | own)
            except (CancelledError, RuntimeError):  # as after a timeout; this also ends the trials
                raise Stopped("the test's task was cancelled", pytrace=False) from None
            if error:
                raise error

        async with from_thread.BlockingPortal() as portal:
            error = await to_thread.run_sync(error_of, lambda: drive(call), abandon_on_cancel=True)
        if error:
            raise error

    item.obj = functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
    try:
        yield
    finally:
        item.obj = function


def run_together(jobs: Sequence[tuple[Scope, Callable[[], None]]]) -> list[BaseException | None]:
    """Runs each job in its scope, and returns what each raised."""
    errors: list[BaseException | None] = [None] * len(jobs)

    def run(index: int) -> None:
        scope, job = jobs[index]
        scope.is_concurrent = True
        CONCURRENT_SCOPE.set(scope)
        errors[index] = error_of(job)

    # Daemons, so that a stuck agent does not keep pytest from ending after a timeout or an interrupt.
    threads = [threading.Thread(target=copy_context().run, args=(run, at), daemon=True) for at in range(len(jobs))]
    outer, stray = Scope.current, Scope("", "", 1, _refuse_watch)
    stray.budget = {"max_judge_calls": 0, "max_cost_usd": 0}
    Scope.current = stray
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        if Scope.current is stray:  # else the test timed out, and a later one is running
            Scope.current = outer
        if (
            stray.attempt
            or stray.raised_outcomes
            or stray.pending_verdicts
            or not all(chain.evaluated for chain in stray.chains)
        ):
            stray.stops.append(outcome_exception(_STRAY, is_skip=False))
        for scope, _ in jobs:
            scope.stops += stray.stops
    return errors


def _refuse_watch(stray: Scope) -> NoReturn:
    stray.stops.append(outcome_exception(_STRAY, is_skip=False))
    raise RuntimeError(_STRAY)


def unshareable(item: pytest.Function, scope: Scope) -> str | None:
    """A world, or a pytest fixture that was made for one run of this test, that concurrent runs would have to share."""
    given = {"attest", *getattr(getattr(item, "callspec", None), "params", ())}
    taken = inspect.signature(item.obj).parameters
    return next(
        (
            name
            for name, needs in scope.own_fixtures.items()
            if "case" in needs or (name in taken and name not in given) or name.startswith("attest_")
        ),
        "world" if Scope.worlds else None,
    )
