"""A command's session on the shared daemon, and stand-ins for the objects that `services` keeps there."""

import inspect
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, get_type_hints

import msgspec
from msgspec import Raw, Struct

from attestd import PROTOCOL_VERSION
from attestd.results.status import NotFound, Refused
from attestd.server.dialing import NoDaemon
from attestd.server.forwarding import with_own_settings
from attestd.server.resuming import DaemonSession, wait_in
from attestd.store.database import StoreError

T = TypeVar("T")

FAULTS: dict[str, type[Exception]] = {kind.__name__: kind for kind in (NotFound, Refused, StoreError)}


class Answer(Struct):
    """What a service's method returned, or the name and message of the one of FAULTS that it raised."""

    value: Raw = Raw(b"null")
    fault: tuple[str, str] | None = None


class _Error(Struct):
    message: str
    data: dict[str, Any] = {}


class _Reply(Struct):
    result: Raw = Raw(b"null")
    error: _Error | None = None


class DaemonLink:
    """Threads may share it. Raises NoDaemon."""

    def __init__(self, path: str) -> None:
        self._session, self._lock = DaemonSession(path, wait_in(os.environ)), threading.Lock()
        self.call("initialize", {"protocol_version": PROTOCOL_VERSION})

    def call(self, method: str, params: object) -> Raw:
        line = msgspec.json.encode({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + b"\n"
        with self._lock:
            text = self._session.exchange(with_own_settings(line, os.environ) if method == "initialize" else line)
        try:
            reply = msgspec.json.decode(text, type=_Reply)
        except msgspec.DecodeError:
            raise NoDaemon("what listens at ATTEST_SOCKET does not answer as an attestd daemon does") from None
        if reply.error:
            detail = reply.error.data.get("detail", "")
            raise NoDaemon(
                f"the daemon refused: {reply.error.message}" + f": {detail}" * (detail not in reply.error.message)
            )
        return reply.result

    def service(self, kind: type[T]) -> T:
        """Has the public methods of `kind`, which run in the daemon on this user's own data. They raise FAULTS."""
        return cast(T, _StandIn(self, kind))

    def close(self) -> None:
        self._session.close()


class _StandIn:
    def __init__(self, link: DaemonLink, kind: type) -> None:
        self._link, self._kind = link, kind

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._kind, name))

    def _call(self, method: Callable[..., Any], /, *values: object, **named: object) -> Any:
        _, *arguments = inspect.signature(method).bind(self, *values, **named).arguments.items()
        params = {"service": self._kind.__name__, "method": method.__name__, "arguments": dict(arguments)}
        try:
            answer = msgspec.json.decode(self._link.call("use_service", params), type=Answer)
        except NoDaemon as error:
            raise StoreError(str(error)) from None
        except UnicodeEncodeError:
            raise Refused("an argument is not valid Unicode text") from None
        if answer.fault:
            raise FAULTS[answer.fault[0]](answer.fault[1])
        return msgspec.json.decode(answer.value, type=get_type_hints(method)["return"])
