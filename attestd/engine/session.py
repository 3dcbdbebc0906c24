"""One client's state, from `initialize` to `shutdown`."""

from typing import TYPE_CHECKING

from attestd.engine.engine import Engine
from attestd.engine.plugins import PluginVerdicts
from attestd.engine.replays import Replays
from attestd.once import once
from attestd.store.opening import DEFAULT_OWNER

if TYPE_CHECKING:
    from attestd.engine.watchdog import Watchdog
    from attestd.providers.budget import Account


class Session:
    def __init__(self, engine: Engine, owner: str = DEFAULT_OWNER, watchdog: "Watchdog | None" = None) -> None:
        self.engine = engine
        # Whose history, caches, ledger and results this session sees.
        self.owner = owner
        # Both are set only where other sessions wait while this one computes.
        self.watchdog = watchdog
        self.has_large_request = False
        # The engine's, until `initialize` adds the client's own.
        self.settings = engine.settings
        self.initialized = False
        self.finished = False
        self.rows_returned = 0
        self.soft_failures = 0
        self.plugin_verdicts = PluginVerdicts()
        self.replays = Replays()

    @once
    def account(self) -> "Account":
        """What this session's model calls have used of its caps."""
        from attestd.providers.budget import session_account

        return session_account(self.settings)
