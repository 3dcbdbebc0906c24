"""What `capture` and `replay` share: the listener for an agent's model calls, and their budget."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

from attestd.cli.agent_process import needing_a_port
from attestd.cli.command import BAD_USAGE, CommandError
from attestd.traffic.allowance import Allowance
from attestd.traffic.watch import Watch


@contextmanager
def listening(watch: Watch) -> Iterator[dict[str, str]]:
    from attestd.traffic.listener import Listener  # slow to import, and some forms of `capture` do without it

    with needing_a_port():
        listener = Listener()
    with closing(listener), listener.serving(watch, os.environ) as variables:
        yield variables


def allowance() -> Allowance | None:
    if not (text := os.environ.get("ATTEST_BUDGET_USD", "").strip()):
        return None
    with suppress(ArithmeticError):
        if (usd := Decimal(text)).is_finite() and usd >= 0:
            return Allowance(usd)
    raise CommandError("ATTEST_BUDGET_USD must be a number of dollars, 0 or more", BAD_USAGE)
