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
from attestd.cli.daemon_lines import Reply, request_line
from attestd.results.status import NotFound, Refused
from attestd.server.dialing import NoDaemon
from attestd.server.forwarding import with_own_settings
from attestd.server.resuming import DaemonSession, wait_in
from attestd.store.database import StoreError
from attestd.wire.limits import MIB

T = TypeVar("T")

FAULTS: dict[str, type[Exception]] = {kind.__name__: kind for kind in (NotFound, Refused, StoreError)}
# Longer arguments go ahead in parts, since one request's line is limited. A longer answer is fetched in parts.
PART_BYTES = 4 * MIB
MAX_ARGUMENT_BYTES = 128 * MIB


class Answer(Struct):
    """What a service's method returned, or the name and message of the one of FAULTS that it raised."""

    value: Raw = Raw(b"null")
    fault: tuple[str, str] | None = None


class DaemonLink:
    """Threads may share it. Raises NoDaemon."""

    def __init__(self, path: str) -> None:
        self._session, self._lock = DaemonSession(path, wait_in(os.environ)), threading.RLock()
        self.call("initialize", {"protocol_version": PROTOCOL_VERSION})

    def call(self, method: str, params: object) -> Raw:
        line = request_line(method, params)
        with self._lock:
            text = self._session.exchange(with_own_settings(line, os.environ) if method == "initialize" else line)
        try:
            reply = msgspec.json.decode(text, type=Reply)
        except msgspec.DecodeError:
            raise NoDaemon("what listens at ATTEST_SOCKET does not answer as an attestd daemon does") from None
        if reply.error:
            detail = reply.error.data.get("detail", "")
            raise NoDaemon(
                f"the daemon refused: {reply.error.message}" + f": {detail}" * (detail not in reply.error.message)
            )
        return reply.result

    def use_service(self, call: object) -> Answer:
        text = msgspec.json.encode(call)
        if len(text) > MAX_ARGUMENT_BYTES:
            raise Refused(f"the daemon takes at most {MAX_ARGUMENT_BYTES // MIB} MiB at once; split the report")
        with self._lock:
            if is_long := len(text) > PART_BYTES:
                for start in range(0, len(text), PART_BYTES):
                    self.call("send_ahead", {"start": start, "data": text[start : start + PART_BYTES]})
            answer = bytes(self.call("use_service", {} if is_long else Raw(text)))
            if answer == b"null":
                answer = b"".join(iter(self._next_part, b""))
        return msgspec.json.decode(answer, type=Answer)

    def service(self, kind: type[T]) -> T:
        """Has the public methods of `kind`, which run in the daemon on this user's own data. They raise FAULTS."""
        return cast(T, _StandIn(self, kind))

    def close(self) -> None:
        self._session.close()

    def _next_part(self) -> bytes:
        return msgspec.json.decode(self.call("read_report", {}), type=dict[str, bytes])["data"]


class _StandIn:
    def __init__(self, link: DaemonLink, kind: type) -> None:
        self._link, self._kind = link, kind

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._kind, name))

    def _call(self, method: Callable[..., Any], /, *values: object, **named: object) -> Any:
        _, *arguments = inspect.signature(method).bind(self, *values, **named).arguments.items()
        params = {"service": self._kind.__name__, "method": method.__name__, "arguments": dict(arguments)}
        try:
            answer = self._link.use_service(params)
        except NoDaemon as error:
            raise StoreError(str(error)) from None
        except UnicodeEncodeError:
            raise Refused("an argument is not valid Unicode text") from None
        if answer.fault:
            raise FAULTS[answer.fault[0]](answer.fault[1])
        return msgspec.json.decode(answer.value, type=get_type_hints(method)["return"])
