"""What a watch needs from the test runner. This class serves where there is none."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.json import decode

from attest._proto.traces import Trace
from attest._shared_engine import call_shared_engine
from attest.config import RecordMode, record_mode
from attest.egress import is_egress_guarded
from attest.exceptions import AttestError
from attestd.wire.messages import ReplayUse

_RESERVING = threading.Lock()


class Host:
    rerecord = "record it with ATTEST_RECORD=all"
    record_missing = "record it with ATTEST_RECORD=once"
    add_answers = "add them with ATTEST_RECORD=once"

    def record_mode(self, given: str | None = None) -> RecordMode:
        return record_mode(given, may_call_models=not is_egress_guarded())

    def fixture_path(self, label: str | None) -> Path:
        raise AttestError("outside a pytest test, give the fixture's file: watch(replay=Path('refund.attest.json'))")

    def attach(self, trace: Trace | None, file: Any) -> None:
        """Notes the FixtureFile that keeps the judges' answers about a trace, or with None, about any other."""

    def has_budget(self) -> bool:
        return bool(os.environ.get("ATTEST_BUDGET_USD", "").strip())

    def request(self, method: str, params: dict[str, Any]) -> Any:
        return decode(call_shared_engine(method, params))

    @contextmanager
    def spending(self) -> Iterator[dict[str, Any]]:
        """The `test` of a request. Nothing else spends until the block ends."""
        with _RESERVING:
            yield {}

    def charge(self, trace_id: str, usd: float) -> None:
        """Notes what a watch's live calls have reserved or cost so far."""

    def count(self, use: ReplayUse) -> None:
        """Notes a finished replay or recording."""

    def stop(self, error: AttestError) -> None:
        """Notes that the test must not pass."""

    def exception_for(self, error: AttestError) -> BaseException:
        return error
