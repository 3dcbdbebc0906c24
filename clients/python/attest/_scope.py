"""The running test. It is one global, so that the threads and tasks that a test starts belong to it too.

Chains and the runner both import this module, so it cannot name their types.
"""

from collections.abc import Callable
from typing import Any


class Scope:
    """One attempt at one test, from the setup of its fixtures to their teardown."""

    current: "Scope | None" = None

    def __init__(self, test_id: str, file: str, line: int) -> None:
        self.test_id = test_id
        self.file = file
        self.line = line
        # The chains that this test built or extended, and so has to evaluate.
        self.chains: set[Any] = set()
        self.function: Callable[..., object] | None = None
        # Verdicts that nobody has enforced yet, and the failures and skips of those that were: see `outcomes.settle`.
        self.owed: dict[Callable[[], Any], None] = {}
        self.raised: list[BaseException] = []
        self.is_passing = True
        self.marker_mistake: str | None = None
        self.min_pass_rate: float | None = None
        self.budget: dict[str, float | None] | None = None
        # The runner's `Attempt`, once the test evaluates something.
        self.attempt: Any = None
