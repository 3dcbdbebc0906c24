"""Runs a function as an agent: it gets a builder, and its arguments and return value are recorded."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, overload, runtime_checkable

from attest._agent_run import AgentRun
from attest._proto.traces import Trace
from attest.adapters.manual import ManualAdapter
from attest.result import AgentResult

__tracebackhide__ = True

AnyFunction = Callable[..., Any]


@runtime_checkable
class ResponseAdapter(Protocol):
    """Turns a model provider's response into a trace."""

    def trace_from_response(self, response: Any) -> Trace: ...


Adapter = ResponseAdapter | ManualAdapter


class Agent:
    """Runs `fn` as the agent `name`. If another agent is running, this one becomes its sub-agent.

    `fn` gets a TraceBuilder: first if its first parameter is called `builder`, otherwise by that keyword.
    `adapter` converts a provider's response, if `fn` returns one.
    """

    def __init__(self, name: str, fn: AnyFunction | None = None, adapter: Adapter | None = None) -> None:
        _check_adapter(adapter)
        self.name = name
        self._fn = fn
        self._adapter = adapter

    def run(self, /, *args: Any, **kwargs: Any) -> AgentResult:
        """Calls the function with these arguments, which become the trace's input."""
        builder, call = self._prepare(args, kwargs)
        with builder.running():
            returned = call()
            if inspect.iscoroutine(returned):
                returned.close()
                raise TypeError(f"agent {self.name!r} is async: use `await agent.arun(...)`")
            return self._finish(builder, returned)

    async def arun(self, /, *args: Any, **kwargs: Any) -> AgentResult:
        """Like `run`, for an async function or a plain one."""
        builder, call = self._prepare(args, kwargs)
        with builder.running():
            returned = call()
            return self._finish(builder, await returned if inspect.isawaitable(returned) else returned)

    def with_trace(self, trace: Trace) -> AgentResult:
        """Wraps a trace that was recorded elsewhere."""
        return AgentResult(trace)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        if self._fn is None:
            raise RuntimeError(f"No agent function provided for {self.name!r}: pass fn=, or use with_trace()")
        return inspect.signature(self._fn)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[AgentRun, Callable[[], Any]]:
        builder = AgentRun(self.name)
        parameters = self._signature.parameters
        names = list(parameters)
        first = 1 if names[:1] in (["self"], ["cls"]) else 0  # a method's own object is no input
        if names[first : first + 1] == ["builder"] and parameters["builder"].kind != inspect.Parameter.KEYWORD_ONLY:
            args = (*args[:first], builder, *args[first:])
        elif "builder" in names or any(each.kind == inspect.Parameter.VAR_KEYWORD for each in parameters.values()):
            kwargs = {**kwargs, "builder": builder}
        else:
            raise TypeError(f"agent {self.name!r} needs a parameter called builder, as in def run(builder, question)")
        try:
            arguments = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"agent {self.name!r}: {error}") from None
        supplied: dict[str, Any] = {}
        for name, value in list(arguments.items())[first:]:
            match parameters[name].kind:
                case inspect.Parameter.VAR_KEYWORD:
                    supplied.update(value)
                case inspect.Parameter.VAR_POSITIONAL:
                    supplied[name] = list(value)
                case _:
                    supplied[name] = value
        del supplied["builder"]
        assert self._fn is not None  # it has a signature
        return builder.set_input_dict(supplied), functools.partial(self._fn, *args, **kwargs)

    def _finish(self, builder: AgentRun, returned: object) -> AgentResult:
        if isinstance(returned, dict):
            builder.set_output_dict(returned)
        elif isinstance(returned, str):
            builder.set_output(message=returned)
        elif isinstance(returned, AgentResult):
            builder.end_with(returned.trace, nested=True)
        elif isinstance(returned, Trace):
            builder.end_with(returned, nested=False)
        elif returned is not None and isinstance(self._adapter, ResponseAdapter):
            builder.end_with(self._adapter.trace_from_response(returned), nested=False)
        else:
            builder.set_output(result=returned)
        return AgentResult(builder.build())


def _check_adapter(adapter: object) -> None:
    if adapter is not None and (isinstance(adapter, type) or not isinstance(adapter, (ResponseAdapter, ManualAdapter))):
        raise TypeError(f"adapter must be an instance of a provider adapter or of ManualAdapter, not {adapter!r}")


class AgentFunction(Protocol):
    agent: Agent

    def __call__(self, *args: Any, **kwargs: Any) -> AgentResult: ...


class AsyncAgentFunction(Protocol):
    agent: Agent

    def __call__(self, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, AgentResult]: ...


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[..., Coroutine[Any, Any, Any]], /) -> AsyncAgentFunction: ...

    @overload
    def __call__(self, fn: AnyFunction, /) -> AgentFunction: ...


def agent(name: str, adapter: Adapter | None = None) -> _Decorator:
    """Makes a function run as the agent `name`, and return an AgentResult.

    A dict that it returns is the output, a string is the message, and a Trace adds its steps too.
    `adapter` converts a provider's response, if it returns one.
    """
    if not isinstance(name, str):
        raise TypeError('@agent needs a name, as in @agent("support")')
    _check_adapter(adapter)

    def decorate(fn: AnyFunction) -> Any:
        runner = Agent(name, fn, adapter)

        def run(*args: Any, **kwargs: Any) -> AgentResult:
            return runner.run(*args, **kwargs)

        async def arun(*args: Any, **kwargs: Any) -> AgentResult:
            return await runner.arun(*args, **kwargs)

        wrapper: Any = functools.update_wrapper(arun if inspect.iscoroutinefunction(fn) else run, fn)
        wrapper.agent = runner
        return wrapper

    return decorate
