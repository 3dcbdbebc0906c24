"""The engine that a process shares outside a test. It starts when first needed, and ends with the process."""

import atexit
import threading
import uuid
from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from attest._engine.link import Link
from attest._proto.codec import encode_params
from attest.engine_manager import EngineManager, engine_environment, request_timeout
from attestd.wire.variables import run_id_in


class _SharedEngine:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._manager = EngineManager()
        self._settings: dict[str, str] | None = None
        self._run_id = ""
        atexit.register(self._manager.stop_sync)

    def call(self, method: str, params: Mapping[str, Any], timeout_s: float | None = None) -> Raw:
        encoded = encode_params(params)
        return self._link().call(method, encoded, timeout_s or request_timeout())

    def _link(self) -> Link:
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


call_shared_engine = _SharedEngine().call
