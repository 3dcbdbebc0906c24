"""A run of `check`, on its way to the store of this process or of the daemon."""

from typing import Self

import msgspec

from attestd.results.origin import Origin
from attestd.results.recording import Recorded, Recording
from attestd.results.retention import Retention
from attestd.results.status import Refused
from attestd.settings import Settings
from attestd.store.database import Database
from attestd.wire.limits import MIB

# Bounds the temporary file that one session can fill.
MAX_RECORDING_BYTES = 4096 * MIB


class Upload:
    def __init__(self, store: Database, owner: str, retention: Retention) -> None:
        self._store, self._owner, self._retention = store, owner, retention
        self._recording, self._parts, self._bytes = Recording(), 0, 0

    @classmethod
    def of(cls, store: Database, owner: str, settings: Settings) -> Self:
        return cls(store, owner, Retention.of(settings))

    def add(self, packed: bytes) -> None:
        """`packed` is what `prepare` made for the store."""
        self._parts, self._bytes = self._parts + 1, self._bytes + len(packed)
        if self._bytes > MAX_RECORDING_BYTES:
            raise Refused(f"a recording can be at most {MAX_RECORDING_BYTES // MIB} MiB")
        try:
            self._recording.add_packed(packed)
        except msgspec.DecodeError:
            raise Refused("the command and the daemon are of different versions") from None

    def save(
        self, parts: int, run_id: str, origin: Origin, timestamp: str, simulated: bool, too_soft: bool
    ) -> Recorded:
        if parts != self._parts:
            raise Refused("the daemon restarted while they were being sent")
        recording = self._recording
        recording.timestamp, recording.simulated, recording.budget_exceeded = timestamp, simulated, too_soft
        return recording.save(self._store, self._owner, "check", run_id, self._retention, origin)
