"""`request_id` as an idempotency key: the same question gets the earlier answer."""

from msgspec.structs import replace

from attestd.bounded import BoundedMap
from attestd.wire.limits import MAX_ASSERTIONS
from attestd.wire.rows import Row


class Replays:
    """In both methods, `keys` goes by the index in `rows`."""

    def __init__(self) -> None:
        self._rows: BoundedMap[bytes, Row] = BoundedMap(MAX_ASSERTIONS)

    def restore(self, keys: dict[int, bytes], rows: list[Row]) -> set[int]:
        """Puts earlier answers in the place of new rows, and returns their indexes."""
        found = {index: earlier for index, key in keys.items() if (earlier := self._rows.get(key))}
        for index, earlier in found.items():
            rows[index] = replace(earlier, assertion_id=rows[index].assertion_id, scope_id=rows[index].scope_id)
        return set(found)

    def remember(self, keys: dict[int, bytes], rows: list[Row]) -> None:
        for index, key in keys.items():
            if rows[index].status != "not_evaluated":
                self._rows.put(key, replace(rows[index], scope_id=None))
