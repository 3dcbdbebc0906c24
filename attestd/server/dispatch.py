"""One line in, at most one line out. The one boundary where an exception becomes a reply."""

import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from msgspec import UNSET

from attestd import log
from attestd.engine.methods import METHODS
from attestd.engine.session import Session
from attestd.server.rpc import Error, Left, Request, Result, Right, SuccessResult, call, get_method
from attestd.wire.display import clip
from attestd.wire.errors import EngineFault, MethodNotFound, Refusal, SessionError
from attestd.wire.replies import error_line, result_line
from attestd.wire.requests import Line, Unreadable, read_request

Method = Callable[[Session, Any], Awaitable[object]]
Send = Callable[[bytes], Awaitable[None]]


class Dispatcher:
    """Serves the protocol's methods, and any `extra` ones that a transport adds."""

    def __init__(self, extra: Mapping[str, Method] | None = None) -> None:
        self._methods: dict[str, Any] = {name: _guarded(name, None) for name in METHODS}
        self._methods |= {name: _guarded(name, method) for name, method in (extra or {}).items()}

    async def answer(self, session: Session, line: Line | Unreadable, send: Send) -> None:
        """Sends the reply from in here, so that the client does not wait while a large request is freed."""
        request = line if isinstance(line, Unreadable) else read_request(line)
        if isinstance(request, Unreadable):
            await send(error_line(request.id, request.refusal))
            return
        # The library's own entry points would parse the line again and check the arguments by reflection.
        found = get_method(self._methods, request.method)
        if type(found) is Left:
            outcome = _refused(MethodNotFound("method not found", clip(request.method, 100)))
        else:
            outcome = await call(Request(request.method, [request.params], request.id), session, found._value)
        if request.id is UNSET:
            return
        if type(outcome) is Left:
            await send(error_line(request.id, outcome._error.data))
        else:
            await send(result_line(request.id, outcome._value.result))


def _refused(refusal: Refusal) -> Result:
    return Error(refusal.code, refusal.message, refusal.with_traceback(None))


@cache
def _load(name: str) -> Method:
    method: Method = getattr(import_module(METHODS[name]), name)
    return method


def _guarded(name: str, method: Method | None) -> Callable[[Session, Any], Awaitable[Result]]:
    async def serve(session: Session, params: Any) -> Result:
        try:
            if not session.initialized and name != "initialize":
                raise SessionError(f"{name} called before initialize")
            if isinstance(params, Refusal):
                raise params
            return Right(SuccessResult(await (method or _load(name))(session, params)))
        except Refusal as raised:
            refusal = raised
        except Exception as crash:
            # Left to itself, jsonrpcserver would reply with the exception's text, which may quote a trace or a key.
            frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(crash.__traceback__)]
            log.error("internal error", method=name, exception=type(crash).__name__, frames=frames[-8:])
            refusal = EngineFault("internal error", f"{type(crash).__name__} in {name}; the engine's log has more")
        log.debug("refused", method=name, code=refusal.code)
        return _refused(refusal)

    return serve
