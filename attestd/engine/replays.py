"""`request_id` as an idempotency key: the same question gets the earlier answer."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from attestd.bounded import BoundedMap
from attestd.wire.limits import MAX_ASSERTIONS
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import encode


class Replays:
    def __init__(self) -> None:
        self._rows: BoundedMap[bytes, Row] = BoundedMap(MAX_ASSERTIONS)

    @staticmethod
    def keys(trace: Trace, assertions: Sequence[Assertion]) -> dict[str, bytes]:
        """By assertion id, for the assertions that have a request id."""
        digest = sha256(encode(trace)).hexdigest()
        return {
            assertion.assertion_id: sha256(
                encode([digest, assertion.request_id, assertion.type]) + bytes(assertion.spec)
            ).digest()
            for assertion in assertions
            if assertion.request_id
        }

    def earlier_row(self, key: bytes, assertion: Assertion) -> Row | None:
        row = self._rows.get(key)
        return row and replace(row, assertion_id=assertion.assertion_id, scope_id=assertion.scope_id)

    def remember(self, keys: dict[str, bytes], rows: Sequence[Row]) -> None:
        for row in rows:
            if row.assertion_id in keys and row.status != "not_evaluated":
                self._rows.put(keys[row.assertion_id], replace(row, scope_id=None))
