"""The engine that a process's reviews share. It starts with the first, and ends with the process."""

import atexit
import threading
import uuid
from typing import TypeVar

from attest._engine.link import Link
from attest._engine.spending import run_id_in
from attest._proto.codec import ProtocolError, encode_params
from attest.engine_manager import EngineManager, engine_environment, request_timeout
from attestd.review.inputs import Model
from attestd.wire.errors import InvalidParams, RequestTooLarge

M = TypeVar("M", bound=Model)


class _SharedEngine:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._manager = EngineManager()
        self._settings: dict[str, str] | None = None
        self._run_id = ""
        atexit.register(self._manager.stop_sync)

    def link(self) -> Link:
        """To an engine with the settings of this moment."""
        env = engine_environment()
        settings = {name: value for name, value in env.items() if name.startswith("ATTEST_") or "_API_KEY" in name}
        with self._lock:
            if settings != self._settings:
                # The run's ledger outlives an engine, so a restart brings no fresh budget.
                self._settings, self._run_id = settings, run_id_in(env) or uuid.uuid4().hex
                self._manager.stop_sync()
            if not self._manager.is_running:
                self._manager.start_sync({"ATTEST_RUN_ID": self._run_id})
            return self._manager._current_link()


_SHARED = _SharedEngine()


def call(method: str, params: Model, result: type[M], timeout_s: float | None = None) -> M:
    encoded = encode_params(params.model_dump())
    try:
        return result.model_validate_json(bytes(_SHARED.link().call(method, encoded, timeout_s or request_timeout())))
    except ProtocolError as refusal:
        if refusal.code in (InvalidParams.code, RequestTooLarge.code):
            raise ValueError(str(refusal)) from None
        raise
