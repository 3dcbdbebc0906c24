"""One line in, at most one line out. The one boundary where an exception becomes a reply.

A worker decodes the line, since that can take long. jsonrpcserver then finds the method, calls it and makes the
response, which is encoded here.
"""

import inspect
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib import import_module
from time import perf_counter
from typing import Any

from jsonrpcserver import Error, Result, Success, async_dispatch_to_serializable

from attestd import log
from attestd.engine.methods import METHODS
from attestd.engine.session import Session
from attestd.wire.display import clip
from attestd.wire.errors import EngineFault, MethodNotFound, Refusal, SessionError
from attestd.wire.replies import error_line, result_line
from attestd.wire.requests import ID_SEARCH_BYTES, Line, Request, Unreadable, salvage_id

Method = Callable[[Session, Any], Awaitable[object]]
Send = Callable[[bytes], Awaitable[None]]

# By name, so that this process does not load the checks.
_PREPARE = "attestd.engine.preparing:prepare_request"


class Dispatcher:
    """Serves the protocol's methods, and any `extra` ones that a transport adds."""

    def __init__(self, extra: Mapping[str, Method] | None = None) -> None:
        self._extra = extra or {}
        self._methods = {name: self._entry_point(name) for name in [*METHODS, *self._extra]}

    async def answer(self, session: Session, line: Line | Unreadable, send: Send) -> None:
        session.request_started = perf_counter()
        await self.respond(session, line if isinstance(line, Unreadable) else await _prepare(session, line), send)

    async def respond(self, session: Session, request: Request | Unreadable, send: Send) -> None:
        if isinstance(request, Unreadable):
            await send(error_line(request.id, request.refusal))
        elif (response := await self.dispatch(session, request)) is None:
            return
        elif (error := response.get("error")) is None:
            await send(result_line(request.id, response["result"]))
        elif isinstance(error["data"], Refusal):
            await send(error_line(request.id, error["data"]))
        else:  # the only error that the library can find itself
            await send(error_line(request.id, MethodNotFound("method not found", clip(request.method, 100))))

    async def dispatch(self, session: Session, request: Request) -> Any:
        """The JSON-RPC response as a dict, or None for a notification."""
        return await async_dispatch_to_serializable(
            request, self._methods, context=session, deserializer=_as_message, validator=_already_validated
        )

    async def call(self, session: Session, name: str, params: object) -> object:
        if not session.initialized and name != "initialize":
            raise SessionError(f"{name} called before initialize")
        if isinstance(params, Refusal):
            raise params
        return await (self._extra.get(name) or _load(name))(session, params)

    def _entry_point(self, name: str) -> Callable[[Session, object], Awaitable[Result]]:
        async def serve(session: Session, params: object) -> Result:
            try:
                return Success(await self.call(session, name, params))
            except Exception as error:
                refusal = _as_refusal(error, name)
                log.debug("refused", method=name, code=refusal.code)
                return Error(refusal.code, refusal.message, refusal)

        # The library asks for the signature on every call.
        serve.__signature__ = inspect.signature(serve)  # type: ignore[attr-defined]
        return serve


async def _prepare(session: Session, line: Line) -> Request | Unreadable:
    try:
        request: Request | Unreadable = await session.work(_PREPARE, session.engine.contracts is not None, data=line)
    except Exception as error:
        return unprepared(line, error)
    return request


def unprepared(line: Line, error: Exception) -> Unreadable:
    """Stands for a line that no worker could prepare."""
    request_id = salvage_id(line[:ID_SEARCH_BYTES], line[-ID_SEARCH_BYTES:])
    return Unreadable(_as_refusal(error, "reading the request"), request_id)


def _as_message(request: Request) -> dict[str, object]:
    message: dict[str, object] = {"method": request.method, "params": [request.params]}
    if not request.is_notification:
        message["id"] = request.id
    return message


def _already_validated(message: object) -> object:
    return message


def _as_refusal(error: Exception, place: str) -> Refusal:
    """The text of any other exception is kept out of the reply and the log, since it may quote a trace or a key."""
    if isinstance(error, Refusal):
        return error.with_traceback(None)
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    frames += getattr(error, "worker_frames", [])
    log.error("internal error", method=place, exception=type(error).__name__, frames=frames[-8:])
    return EngineFault("internal error", f"{type(error).__name__} in {place}; the engine's log has more")


@cache
def _load(name: str) -> Method:
    method: Method = getattr(import_module(METHODS[name]), name)
    return method
