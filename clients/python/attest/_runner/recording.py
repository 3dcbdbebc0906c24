"""Hands the finished run to the engine, which stores its results."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from attest._runner.fixture import START_ERRORS, AttestEngineFixture
from attest._runner.record import sum_of_totals
from attest._runner.report import add_test
from attest._runner.run_log import RunLog
from attest.engine_manager import EngineManager
from attestd.wire.display import printable
from attestd.wire.limits import MIB

CAPABILITY = "stored_results"
# A part is at most this or one trace long, so it always fits a request line.
PART_BYTES = 4 * MIB
# Not ATTEST_ENGINE_TIMEOUT: the last part stores the whole run, and may have to wait for other writers.
_TIMEOUT_S = 120.0
_QUIET_S = 5.0
_WAITING = "still storing this run; if another program has locked the store, this waits up to a minute"


class _Parts:
    """Takes tests as a ReportWriter does, and sends them on as they pile up."""

    def __init__(self, send: Callable[[dict[str, Any]], object], header: Mapping[str, object]) -> None:
        self._send = send
        self._header = header
        self._number = 0
        self._trace_keys: set[str] = set()
        self._begin()

    def _begin(self) -> None:
        self._size = 0
        self._rows: list[bytes] = []
        self._tests: list[Raw] = []
        self._traces: dict[str, Raw] = {}
        self._without_rows: list[str] = []

    def add_trace(self, trace_id: str, trace: bytes) -> str:
        key = sha256(trace).hexdigest()[:16]
        if key not in self._trace_keys:
            self._trace_keys.add(key)
            self._make_room(len(trace))
            self._traces[key] = Raw(trace)
        return key

    def add_test(self, test: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> None:
        place = b',"test_id":%s}' % encode(test["test_id"])
        for row in rows:
            text = encode(row)[:-1] + place
            self._make_room(len(text))
            self._rows.append(text)
        text = encode(test)
        self._make_room(len(text) + len(place))
        self._tests.append(Raw(text))
        if not rows:
            self._without_rows.append(test["test_id"])

    def _make_room(self, size: int) -> None:
        if self._size and self._size + size > PART_BYTES:
            self.send(more=True)
        self._size += size

    def send(self, more: bool) -> None:
        rows = Raw(b"[%s]" % b",".join(self._rows))
        report = {**self._header, "results": rows, "tests": self._tests, "traces": self._traces}
        self._send(
            {"report": report, "part": self._number, "more": more, "also_used": self._without_rows, "source": "pytest"}
        )
        self._number += 1
        self._begin()


def record_run(engine: AttestEngineFixture, log: RunLog) -> None:
    """Whatever goes wrong here is one line on stderr, and changes no outcome."""
    totals = sum_of_totals(log.totals)
    header = {
        "report_version": 2,
        "timestamp": log.timestamp,
        "simulated": totals.simulated,
        "budget_exceeded": totals.budget_exceeded,
    }
    notice = threading.Timer(_QUIET_S, _say, [_WAITING])
    notice.start()
    try:
        engine.start()
        try:
            _send_run(engine._manager, log, header)
        except ConnectionError:
            # The engine died during the run, or just now. Sending the same run twice stores it once.
            engine._manager.restart_sync()
            _send_run(engine._manager, log, header)
    except START_ERRORS as error:
        _say(f"this run was not recorded: {printable(str(error))}")
    finally:
        notice.cancel()


def _say(message: str) -> None:
    print(f"\nattest: {message}", file=sys.stderr, flush=True)


def _send_run(manager: EngineManager, log: RunLog, header: Mapping[str, object]) -> None:
    if CAPABILITY in manager.capabilities:
        link = manager._current_link()
        parts = _Parts(lambda params: link.call("record_run", params, _TIMEOUT_S), header)
        for test in log.tests_using_attest():
            add_test(parts, test)
        parts.send(more=False)
