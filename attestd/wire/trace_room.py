"""How much of its traces a run gives to the store without being asked. Redacting takes far longer than checking."""

from msgspec import Struct

from attestd.wire.limits import MIB

# A small trace counts as this much, for the work that each one takes.
LEAST_TRACE_BYTES = 4096


class Room(Struct):
    """The bytes that are left for the traces of results that did not pass, and for those of results that did."""

    failing: int = 16 * MIB
    passing: int = 2 * MIB

    def is_left(self, passed: bool) -> bool:
        return (self.passing if passed else self.failing) >= LEAST_TRACE_BYTES

    def take(self, size: int, passed: bool) -> bool:
        """Once a trace of a passing result has not fitted, no more are tried, since measuring one is work too."""
        size = max(size, LEAST_TRACE_BYTES)
        fits = size <= (self.passing if passed else self.failing)
        if passed:
            self.passing = max(self.passing - size, 0)
        elif fits:
            self.failing -= size
        return fits
