"""Which fault, if any, strikes each request, and where else one could."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from attestd.pcg import Pcg
from attestd.world.definition import Fault, Route


class FaultPlace(Struct, frozen=True):
    """A fault, and the one request that it is to strike."""

    # The world's `base_url_env`, which is the same in every run of a test.
    world: str
    resource: str
    route: Route
    number: int
    fault: Literal[429, 500, "timeout_after_commit"]

    @property
    def label(self) -> str:
        return f"{self.fault} on {self.route} {self.resource}, request {self.number} ({self.world})"


class FaultReport(Struct):
    """What a world has seen since `inject`."""

    # Where a fault could have struck, by its label.
    places: dict[str, FaultPlace]
    has_struck: bool


class Schedule:
    def __init__(self, faults: Sequence[Fault], seed: int) -> None:
        self._counts: Counter[tuple[str, Route]] = Counter()
        self._faults: dict[tuple[str, Route], list[tuple[Fault, Pcg]]] = {}
        for index, fault in enumerate(faults):
            self._faults.setdefault((fault.resource, fault.route), []).append((fault, Pcg(seed, index)))

    def next_request(self, resource: str, route: Route) -> tuple[int, Fault | None]:
        """Counts a request. Returns its number on that route, and the first fault that matches it."""
        self._counts[resource, route] = number = self._counts[resource, route] + 1
        # Every fault draws, even after another has won, so that adding a fault does not move the others.
        matching = [
            fault
            for fault, generator in self._faults.get((resource, route), ())
            if (
                number in fault.on_requests
                if fault.probability is None
                else generator.next_fraction() < fault.probability
            )
        ]
        return number, matching[0] if matching else None
