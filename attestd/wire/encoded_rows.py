"""Rows that stay JSON until somebody reads one, since most go from a worker straight into a reply."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from attestd.wire.rows import Row

_decode = Decoder(list[Row]).decode


class EncodedRows(Sequence[Row]):
    def __init__(self, text: bytes, count: int) -> None:
        self._rows: Raw | list[Row] = Raw(text)
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._decoded()[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._decoded())

    def encodable(self) -> Raw | list[Row]:
        return self._rows

    def _decoded(self) -> list[Row]:
        if isinstance(rows := self._rows, Raw):
            rows = self._rows = _decode(rows)
        return rows
