"""What `capture` and `replay` share: the listener for an agent's model calls, and their budget."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from attestd.cli.agent_process import needing_a_port
from attestd.cli.command import BAD_USAGE, exit_with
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
    if "ATTEST_BUDGET_USD" not in os.environ:
        return None
    from attestd.settings import Settings, SettingsError  # slow to import, and most replays have no budget

    with exit_with(BAD_USAGE, SettingsError):
        usd = Settings.of_variable(os.environ, "ATTEST_BUDGET_USD").budget_usd
    return None if usd is None else Allowance(usd)
