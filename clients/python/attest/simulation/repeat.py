"""Runs a check several times, for an agent that does not always do the same."""

from dataclasses import dataclass, field
from typing import Any

from attest.simulation._rounds import Decorator, Rounds, in_rounds, require_count

__tracebackhide__ = True


@dataclass
class RepeatResult(Rounds):
    results: list[Any] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.results)

    @property
    def not_evaluated(self) -> int:
        """How many rounds were skipped."""
        return self._outcomes().count("skip")

    @property
    def pass_rate(self) -> float | None:
        """Over the evaluated rounds only. None when there are none."""
        evaluated = self.count - self.not_evaluated
        return self._outcomes().count("pass") / evaluated if evaluated else None

    @property
    def all_passed(self) -> bool:
        return self.outcome() == "pass"


def repeat(n: int) -> Decorator:
    """Makes a function, which returns `attest.inspect(chain)`, run `n` times and return a RepeatResult."""
    require_count("n", n)
    return lambda fn: in_rounds(fn, lambda: [0.0] * n, RepeatResult)
