"""What has been reserved for model calls, in the accounts that several processes share. Every call blocks."""

import time
from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from attestd.store.database import Database, Transaction

# An account that nobody has charged for this long belongs to a run or a day that is over.
_KEPT_S = 90 * 86_400
# An account whose name starts so is one for all owners.
TEAM = "team "
_EVERYONE = "*"


class Amount(Struct, frozen=True, gc=False):
    calls: int = 0
    usd: Decimal = Decimal(0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.calls + other.calls, self.usd + other.usd)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.calls - other.calls, self.usd - other.usd)


class Cap(Struct, frozen=True, gc=False):
    """None is no limit."""

    calls: int | None = None
    usd: Decimal | None = None

    def __bool__(self) -> bool:
        return self.calls is not None or self.usd is not None

    def lacks_calls(self, used: Amount, wanted: Amount) -> bool:
        return self.calls is not None and wanted.calls > 0 and used.calls + wanted.calls > self.calls

    def admits(self, used: Amount, wanted: Amount) -> bool:
        return not self.lacks_calls(used, wanted) and (self.usd is None or used.usd + wanted.usd <= self.usd)


class Ledger:
    def __init__(self, store: Database, owner: str) -> None:
        self._store = store
        self._owner = owner

    def reserve(self, caps: Mapping[str, Cap], wanted: Amount) -> tuple[str, Amount] | None:
        """Charges every account, or none: then it returns the first that is too full, and what it has used."""
        with self._store.write() as db:
            balances = {account: self._balance(db, account) for account in caps}
            for account, used in balances.items():
                if not caps[account].admits(used, wanted):
                    return account, used
            for account, used in balances.items():
                self._set(db, account, used + wanted)
            if Amount() in balances.values():
                db.execute("DELETE FROM ledger WHERE updated_at < ?", [time.time() - _KEPT_S])
        return None

    def adjust(self, accounts: list[str], change: Amount) -> None:
        with self._store.write() as db:
            for account in accounts:
                self._set(db, account, self._balance(db, account) + change)

    def balance(self, account: str) -> Amount:
        with self._store.read() as db:
            return self._balance(db, account)

    def balances(self, account: str) -> dict[str, Amount]:
        """Of every owner's account of this name."""
        with self._store.read() as db:
            found = db.query("SELECT owner, calls, usd FROM ledger WHERE account = ?", [account])
        return {owner: Amount(calls, Decimal(usd)) for owner, calls, usd in found}

    def _key(self, account: str) -> list[str]:
        return [_EVERYONE if account.startswith(TEAM) else self._owner, account]

    def _balance(self, db: Transaction, account: str) -> Amount:
        found = db.query("SELECT calls, usd FROM ledger WHERE owner = ? AND account = ?", self._key(account))
        return Amount(found[0][0], Decimal(found[0][1])) if found else Amount()

    def _set(self, db: Transaction, account: str, used: Amount) -> None:
        # Dollars are kept as text, which neither database rounds.
        db.execute(
            "INSERT INTO ledger (owner, account, calls, usd, updated_at) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (owner, account) DO UPDATE "
            "SET calls = excluded.calls, usd = excluded.usd, updated_at = excluded.updated_at",
            [*self._key(account), used.calls, str(used.usd), time.time()],
        )
