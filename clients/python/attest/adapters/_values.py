"""Libraries' objects as data, and activities as a trace."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec

from attest._proto.traces import Trace, client_trace, new_trace_id
from attest._values import to_json
from attest.exceptions import UnencodableValueError
from attestd.traces import assembly
from attestd.traces.activity import Activity, Kind, Spend, read_or_gap
from attestd.traces.messages import Message
from attestd.wire import trace as wire
from attestd.wire.display import clip

# How far as_data looks inside a value for the parts that do have a JSON form.
_SALVAGE_DEPTH = 8


def framework(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"this adapter needs {package}: pip install {package}") from error


def field(value: Any, *path: str | int) -> Any:
    """A member of an object or of a mapping, or None if any part of the path is missing."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list | tuple) and value else None
        else:
            value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
    return value


def as_data(value: Any, depth: int = 0) -> Any:
    """A JSON copy. What has no JSON form becomes its repr, since recording must not break the agent."""
    with suppress(UnencodableValueError):
        return msgspec.json.decode(to_json(value, "value"))
    if depth < _SALVAGE_DEPTH and isinstance(value, Mapping):
        return {str(key): as_data(member, depth + 1) for key, member in value.items()}
    if depth < _SALVAGE_DEPTH and isinstance(value, list | tuple):
        return [as_data(item, depth + 1) for item in value]
    return clip(ascii(value))


def chat_data(messages: Iterable[Any] | str) -> list[Any]:
    """Messages as they go over the wire, whether they are given as dicts or as an SDK's objects."""
    is_one = isinstance(messages, str | Mapping) or hasattr(messages, "model_dump")
    data: list[Any] = sdk_data([messages] if is_one else list(messages))
    return data


def sdk_data(value: Any) -> Any:
    """An SDK's object as the JSON that it stands for."""
    return as_data(_dumped(value))


def _dumped(value: Any) -> Any:
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _dumped(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_dumped(item) for item in value]
    return value.model_dump(exclude_none=True, warnings=False) if hasattr(value, "model_dump") else value


def readable(messages: Iterable[Any], name: str) -> list[Message]:
    return read_or_gap(chat_data(messages), name)


def spend_of(usage: Any, model: str | None = None, reply: list[Message] | None = None) -> Spend | None:
    """Token counts under any of the names that the providers give them, and their cost."""
    return Spend.of(model, _dumped(usage), reply)


def begin(kind: Kind, name: str) -> Activity:
    return Activity(kind, name, started_ms=time.time_ns() // 1_000_000, rank=time.perf_counter_ns())


def end(activity: Activity, error: object = None) -> None:
    activity.ended_ms = time.time_ns() // 1_000_000
    if error is not None:
        activity.error = failure(error)


def failure(error: object) -> wire.StepError:
    kind = type(error).__name__ if isinstance(error, BaseException) else "tool_error"
    return wire.StepError(kind, clip(as_data(str(error))))


def assemble(roots: list[Activity], agent_id: str | None) -> Trace:
    trace = client_trace(assembly.assemble(roots, new_trace_id()))
    trace.agent_id = agent_id or trace.agent_id
    return trace
