"""Starts and stops an engine, or connects to the shared daemon when ATTEST_SOCKET is set."""

import math
import os
import threading
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Protocol, Self

import msgspec

from attest._context import starting_engine, using
from attest._engine.discovery import resolve_engine
from attest._engine.link import Link
from attest._engine.threads import in_thread
from attest._engine.transports import ChildProcess, DaemonSocket, Transport
from attest._environment import own_environment
from attest._proto.codec import decode_result, encode_params
from attest._proto.types import InitializeResult
from attest.config import engine_variables
from attest.exceptions import EngineVersionMismatchError
from attestd import ENGINE_VERSION, PROTOCOL_VERSION
from attestd.wire.origin import origin_variables
from attestd.wire.variables import is_on, session_variables, socket_in

__all__ = ["EngineManager", "resolve_engine"]

_DEFAULT_TIMEOUT_S = 30.0
# A short ATTEST_ENGINE_TIMEOUT is meant for requests, and must not stop the engine from starting.
_MIN_START_TIMEOUT_S = 10.0

Variables = Mapping[str, str]
_decode_initialize = msgspec.json.Decoder(InitializeResult)


def request_timeout() -> float:
    text = os.environ.get("ATTEST_ENGINE_TIMEOUT", "").strip()
    try:
        seconds = float(text) if text else _DEFAULT_TIMEOUT_S
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"ATTEST_ENGINE_TIMEOUT must be a number of seconds above 0, not {text!r}")
    return seconds


def engine_environment(overrides: Variables | None = None) -> dict[str, str]:
    """The environment of an engine that started now."""
    return {**own_environment(), **engine_variables(), **(overrides or {})}


class _Client(Protocol):
    def send_request_sync(self, method: str, params: dict[str, Any]) -> Any: ...


class EngineManager:
    """Each async method has a `_sync` twin, for code that runs no event loop."""

    def __init__(self, engine_path: str | None = None, log_level: str = "warn") -> None:
        self._engine_path = engine_path
        self._log_level = log_level
        self._lifecycle = threading.RLock()
        self._link: Link | None = None
        self._env: Variables = {}
        self._client: _Client | None = None
        self._session: InitializeResult | None = None

    @property
    def is_running(self) -> bool:
        link = self._link
        return link is not None and not link.ended and link.transport.is_alive()

    @property
    def spawn_env(self) -> Variables:
        """The current engine's environment. It may hold credentials: do not log it."""
        return MappingProxyType(self._env)

    @property
    def capabilities(self) -> list[str]:
        """What the current engine offers."""
        return self._session.capabilities if self._session else []

    def attach_client(self, client: _Client) -> None:
        """Sends every later request through this client. An engine has only one."""
        if self._client is not None and self._client is not client:
            raise RuntimeError("this engine already has an AttestClient; use that one")
        self._client = client

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self, env_overrides: Variables | None = None) -> InitializeResult:
        """Starts the engine and checks its version and capabilities. `env_overrides` are for the engine alone."""
        return await in_thread(self.start_sync, env_overrides)

    async def restart(self, env_overrides: Variables | None = None) -> InitializeResult:
        """Kills the engine and starts another in the same environment, apart from `env_overrides`."""
        return await in_thread(self.restart_sync, env_overrides)

    async def stop(self) -> None:
        """Asks the engine to shut down, and kills it if that takes over five seconds."""
        from anyio import CancelScope

        with CancelScope(shield=True):
            await in_thread(self.stop_sync)

    async def send_request(self, method: str, params: dict[str, Any]) -> Any:
        """The result of one request. A refusal raises ProtocolError."""
        return await in_thread(self.send_request_sync, method, params)

    def start_sync(self, env_overrides: Variables | None = None) -> InitializeResult:
        with self._lifecycle:
            if self.is_running:
                raise RuntimeError("the engine is already running; stop() or restart() it")
            return self._open(engine_environment(env_overrides))

    def restart_sync(self, env_overrides: Variables | None = None) -> InitializeResult:
        with self._lifecycle:
            return self._open({**(self._env or engine_environment()), **(env_overrides or {})})

    def stop_sync(self) -> None:
        with self._lifecycle:
            link, self._link = self._link, None
            if link is not None:
                link.shut_down()

    def send_request_sync(self, method: str, params: dict[str, Any]) -> Any:
        if self._client is not None:
            return self._client.send_request_sync(method, params)
        return msgspec.json.decode(self._current_link().call(method, encode_params(params), request_timeout()))

    def _current_link(self) -> Link:
        if (link := self._link) is None:
            raise RuntimeError("Engine not initialized: call start() first")
        return link

    def _open(self, env: Variables) -> InitializeResult:
        timeout_s = max(request_timeout(), _MIN_START_TIMEOUT_S)
        if self._link is not None:
            self._link.kill()
        params: dict[str, Any] = {
            "sdk_name": "attest-python",
            "sdk_version": ENGINE_VERSION,
            "protocol_version": PROTOCOL_VERSION,
            "required_capabilities": ["layers_1_4", *["simulation_mode"] * is_on(env.get("ATTEST_SIMULATION"))],
            "preferred_encoding": "json",
        }
        transport: Transport
        if address := socket_in(env):
            source, transport = "ATTEST_SOCKET", DaemonSocket(address, env)
            params["settings"] = session_variables({**env, **origin_variables(env)})
        else:
            address = resolve_engine(self._engine_path)
            with using(starting_engine, True):
                source, transport = "its initialize reply", ChildProcess(address, self._log_level, env)
        link = Link(transport)
        try:
            session = decode_result(link.call("initialize", params, timeout_s), _decode_initialize)
            if session.engine_version != ENGINE_VERSION:
                raise EngineVersionMismatchError(address, source, session.engine_version, ENGINE_VERSION)
            if not session.compatible:
                raise RuntimeError(f"the engine is incompatible: it lacks {', '.join(session.missing)}")
        except BaseException:
            link.kill()
            raise
        self._link, self._env, self._session = link, env, session
        return session
