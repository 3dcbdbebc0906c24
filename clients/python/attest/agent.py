"""Runs a function as an agent: it gets a builder, and its arguments and return value are recorded."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, overload, runtime_checkable

from attest._context import active_builder, using
from attest._proto.traces import Trace
from attest.adapters.manual import ManualAdapter
from attest.result import AgentResult
from attest.trace import TraceBuilder

__tracebackhide__ = True

AnyFunction = Callable[..., Any]


@runtime_checkable
class ResponseAdapter(Protocol):
    """Turns a model provider's response into a trace."""

    def trace_from_response(self, response: Any) -> Trace: ...


Adapter = ResponseAdapter | ManualAdapter


class Agent:
    """`fn` gets a TraceBuilder: first if its first parameter is called `builder`, otherwise by that keyword."""

    def __init__(self, name: str, fn: AnyFunction | None = None, adapter: Adapter | None = None) -> None:
        _check_adapter(adapter)
        self.name = name
        self._fn = fn
        self._adapter = adapter

    def run(self, /, *args: Any, **kwargs: Any) -> AgentResult:
        builder, call = self._prepare(args, kwargs)
        with using(active_builder, builder):
            returned = call()
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError(f"agent {self.name!r} is async: use `await agent.arun(...)`")
        return self._finish(builder, returned)

    async def arun(self, /, *args: Any, **kwargs: Any) -> AgentResult:
        """Like `run`, for an async function or a plain one."""
        builder, call = self._prepare(args, kwargs)
        with using(active_builder, builder):
            returned = call()
            if inspect.isawaitable(returned):
                returned = await returned
        return self._finish(builder, returned)

    def with_trace(self, trace: Trace) -> AgentResult:
        """Wraps a trace that was recorded elsewhere."""
        return AgentResult(trace)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        if self._fn is None:
            raise RuntimeError(f"No agent function provided for {self.name!r}: pass fn=, or use with_trace()")
        return inspect.signature(self._fn)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TraceBuilder, Callable[[], Any]]:
        builder = TraceBuilder(self.name)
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

    def _finish(self, builder: TraceBuilder, returned: object) -> AgentResult:
        if isinstance(returned, dict):
            builder.set_output_dict(returned)
        elif isinstance(returned, str):
            builder.set_output(message=returned)
        elif isinstance(returned, Trace):
            _merge(builder, returned)
        elif returned is not None and isinstance(self._adapter, ResponseAdapter):
            _merge(builder, self._adapter.trace_from_response(returned))
        else:
            builder.set_output(result=returned)
        return AgentResult(builder.build())


def _merge(builder: TraceBuilder, trace: Trace) -> None:
    for step in trace.steps:
        builder.add_step(step)
    builder.set_output_dict(trace.output)
    if trace.metadata:
        builder.set_metadata(**trace.metadata.to_dict())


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
    """Makes a function return an AgentResult. A dict that it returns is the output, and a string the message."""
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
