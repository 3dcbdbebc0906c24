"""A mock that runs in place of a tool's function, and records the call.

By the time a test runs, an agent's framework, a table of tools or `from tools import refund` holds the function itself,
so replacing its name would leave the real one running. The function's code is swapped instead, for code that asks
`_Patches` what to call.
"""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any, Self

from attest._agent_run import record_patched_call
from attest._context import using
from attest._proto.traces import Step
from attest._scope import CONCURRENT_SCOPE
from attest._values import snapshot
from attest.exceptions import AttestError
from attest.trace import step_error

__tracebackhide__ = True

_CHANGING = threading.Lock()
_patched: dict[FunctionType, "_Patches"] = {}
_entered: ContextVar[tuple["patch_tool", ...]] = ContextVar("attest_patched_tools", default=())
# The mocks that this code runs inside. Each has a list that is emptied when it returns, since a task may outlive it.
_inside: ContextVar[tuple[list["patch_tool"], ...]] = ContextVar("attest_running_mocks", default=())


class patch_tool:
    """Inside `with patch_tool(refund, mock) as patched:`, every call of the function `refund` runs `mock` instead.

    `mock` gets the same arguments, and may be async if the function is. Each call becomes a step in `patched.calls`,
    and in the trace of the running `@agent` unless `record` is False. `name` is the steps' name, by default the
    function's. A call of `refund` from inside `mock` runs what was there before the patch.
    """

    def __init__(
        self, function: Callable[..., Any], mock: Callable[..., Any], *, name: str | None = None, record: bool = True
    ) -> None:
        if inspect.ismethod(function) and isinstance(function.__self__, type):  # a class method
            function = function.__func__
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"patch_tool takes a function, not {type(function).__name__}: "
                "pass a method as Class.method, and a framework's tool as the function inside it"
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} is a generator, whose result cannot be recorded")
        if not callable(mock) or mock is function:
            raise TypeError("the mock must be another function, as in patch_tool(refund, lambda order_id: {})")
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(mock)
        # A decorator's plain wrapper may hand on the coroutine of an async function.
        if self._is_async and not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
            raise TypeError(f"{function.__name__} is not async, so its mock cannot be")
        self.name = name or function.__name__
        self.calls: list[Step] = []
        self._function, self._mock, self._is_recorded = function, mock, record
        self._signature = inspect.signature(function)

    def __enter__(self) -> Self:
        self._owner = CONCURRENT_SCOPE.get()
        with _CHANGING:
            if self._function not in _patched:
                _patched[self._function] = _Patches(self._function)
            _patched[self._function].active.append(self)
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(tuple(each for each in _entered.get() if each is not self))
        with _CHANGING:
            (patches := _patched[self._function]).active.remove(self)
            if not patches.active:
                _patched.pop(self._function).restore()

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._recording(args, kwargs) as step:
            step.result = snapshot(result := self._mock(*args, **kwargs))
            return result

    async def _call_async(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._recording(args, kwargs) as step:
            result = self._mock(*args, **kwargs)
            step.result = snapshot(result := await result if inspect.isawaitable(result) else result)
            return result

    @contextmanager
    def _recording(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Step]:
        named: dict[str, Any] = {}
        for name, value in self._signature.bind(*args, **kwargs).arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                named |= value
            elif name not in ("self", "cls"):
                named[name] = value
        self.calls.append(step := Step("tool_call", self.name, snapshot(named)))
        # A call that an inner patch's mock hands on is in the trace already.
        is_handed_on = any(each._function is self._function for each in _running_mocks())
        running = [self]
        try:
            with (
                record_patched_call(step if self._is_recorded and not is_handed_on else None),
                using(_inside, (*_inside.get(), running)),
            ):
                yield step
        except BaseException as error:
            step.error = step_error(error)
            raise
        finally:
            running.clear()


def _running_mocks() -> list[patch_tool]:
    return [each for running in _inside.get() for each in running]


class _Patches:
    """Those of one function, which is swapped for as long as it has any."""

    def __init__(self, function: FunctionType) -> None:
        self.active: list[patch_tool] = []
        self._function = function
        self._own_signature = vars(function).get("__signature__")
        real = self._real = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        real.__kwdefaults__ = function.__kwdefaults__
        vars(function)["__signature__"] = inspect.signature(function)  # frameworks make a tool's schema from it
        function.__kwdefaults__ = {**(real.__kwdefaults__ or {}), "_attest_choose": self._choose}
        function.__code__ = _forwarding_code(len(function.__closure__ or ()), inspect.iscoroutinefunction(function))

    def restore(self) -> None:
        self._function.__code__, self._function.__kwdefaults__ = self._real.__code__, self._real.__kwdefaults__
        vars(self._function)["__signature__"] = self._own_signature
        if self._own_signature is None:
            del vars(self._function)["__signature__"]

    def _choose(self) -> Callable[..., Any]:
        """The caller's own patch. A thread that has no context gets its test's, so the real tool does not run."""
        running, scope = _running_mocks(), CONCURRENT_SCOPE.get()
        active = [each for each in [*self.active] if each not in running]
        fitting = [each for each in _entered.get() if each in active]
        fitting = fitting or [each for each in active if each._owner in (None, scope)]
        if fitting:
            return fitting[-1]._call_async if fitting[-1]._is_async else fitting[-1]._call
        if active and scope is None:
            raise AttestError(
                f"{active[0].name} is patched, and was called from a thread of none of the concurrent cases or trials; "
                "start it with asyncio.to_thread or contextvars.copy_context().run"
            )
        return self._real


def _forwarding_code(free_variables: int, is_async: bool) -> Any:
    """A function accepts only code with as many free variables as its own."""
    names = ", ".join(f"free_{number}" for number in range(free_variables))
    source = f"""
def outer({names}):
    {"async " * is_async}def patched(*args, _attest_choose, **kwargs):
        {f"nonlocal {names}" * bool(names)}
        return {"await " * is_async}_attest_choose()(*args, **kwargs)
    return patched
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<patched tool>", "exec"), namespace)
    return namespace["outer"](*range(free_variables)).__code__
