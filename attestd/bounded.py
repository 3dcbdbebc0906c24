"""A map that forgets its oldest entries, so that a long-lived process stays the same size."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedMap(Generic[K, V]):
    """Each entry has a weight, and the weights add up to at most `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._values: dict[K, V] = {}
        self._weights: OrderedDict[K, int] = OrderedDict()
        self.get: Callable[[K], V | None] = self._values.get

    def __len__(self) -> int:
        return len(self._values)

    def put(self, key: K, value: V, weight: int = 1) -> None:
        if key in self._values:
            self.pop(key)
        self._values[key] = value
        self._weights[key] = weight
        self._room -= weight
        while self._room < 0:
            self.pop(next(iter(self._weights)))

    def pop(self, key: K) -> V | None:
        self._room += self._weights.pop(key, 0)
        return self._values.pop(key, None)
