"""The random generator behind a `seed`: 128-bit PCG with the DXSM output, as in Go's `math/rand/v2`.

Python's own generator would do, but upstream Attest uses this one, and a seed has to mean the same in both.
"""

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_INCREMENT = 0x5851F42D4C957F2D14057B7EF767814F
_OUTPUT_MULTIPLIER = 0xDA942042E4DD58B5
_64_BITS = (1 << 64) - 1
_128_BITS = (1 << 128) - 1


class Pcg:
    """The numbers that follow from `seed`. Each `stream` of one seed gives other numbers."""

    def __init__(self, seed: int, stream: int = 0) -> None:
        self._state = (seed & _64_BITS) << 64 | stream & _64_BITS

    def next_integer(self) -> int:
        """Return a whole number from 0 to 2**64 - 1."""
        self._state = (self._state * _MULTIPLIER + _INCREMENT) & _128_BITS
        high, low = self._state >> 64, self._state & _64_BITS
        high = (high ^ high >> 32) * _OUTPUT_MULTIPLIER & _64_BITS
        return (high ^ high >> 48) * (low | 1) & _64_BITS

    def next_fraction(self) -> float:
        """Return a number that is at least 0 and less than 1."""
        return self.next_integer() % 2**53 / 2**53
