"""What the day's caps have left, for `status`."""

import pwd
from contextlib import suppress
from decimal import Decimal

from attestd.engine.engine import Engine
from attestd.providers.budget import day_accounts
from attestd.server.status import Spending, Spent
from attestd.store.ledger import TEAM, Ledger
from attestd.store.opening import DEFAULT_OWNER


def todays_spending(engine: Engine, asker: str) -> Spending | None:
    """None if no daily cap is set, since the ledger then has no figures. Blocks, and raises StoreError."""
    if not (accounts := day_accounts(engine.settings)):
        return None
    ledger, spending = Ledger(engine.store, asker), Spending()
    for name, account in accounts.items():
        if name.startswith(TEAM):
            spending.team = _spent(ledger.balance(name).usd, account.cap.usd)
        else:
            used = ledger.balances(name) if asker == DEFAULT_OWNER else {}
            used = {asker: ledger.balance(name)} | used
            spending.users = {user_name(owner): _spent(used[owner].usd, account.cap.usd) for owner in sorted(used)}
    return spending


def user_name(owner: str) -> str:
    if owner == DEFAULT_OWNER:
        return "the daemon's user"
    with suppress(KeyError, ValueError):
        return f"{pwd.getpwuid(int(owner.removeprefix('uid:'))).pw_name} ({owner})"
    return owner


def _spent(used: Decimal, cap: Decimal | None) -> Spent:
    return Spent(float(used)) if cap is None else Spent(float(used), float(cap), max(float(cap - used), 0))
