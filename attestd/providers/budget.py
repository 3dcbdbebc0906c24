"""The caps that a call must fit: its batch's, its session's, its run's, its day's and its team's."""

from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256

from anyio import CapacityLimiter, to_thread
from msgspec import Struct

from attestd.providers.calls import OwnLimit
from attestd.settings import Settings
from attestd.store.database import StoreError
from attestd.store.ledger import TEAM, Amount, Cap, Ledger
from attestd.wire.display import counted


class Account(Struct):
    # Whose it is, and the settings that cap its calls and its dollars, for a refusal to name.
    holder: str
    cap: Cap
    calls_setting: str = "ATTEST_MAX_JUDGE_CALLS"
    usd_setting: str = "ATTEST_BUDGET_USD"
    # Spent, or reserved and not settled. For an account in the ledger, the ledger has the figure.
    used: Amount = Amount()

    def refusal(self, used: Amount, wanted: Amount) -> OwnLimit:
        if self.cap.lacks_calls(used, wanted):
            problem = (
                f"has used {used.calls} of its {counted(self.cap.calls or 0, 'judge call')}; raise {self.calls_setting}"
            )
        else:
            problem = (
                f"has spent or reserved {dollars(used.usd)} of its {dollars(self.cap.usd or Decimal(0))}, "
                f"and this call could cost {dollars(wanted.usd)}; raise {self.usd_setting}"
            )
        return OwnLimit("budget_exhausted", f"not sent: {self.holder} {problem}")


def session_account(settings: Settings) -> Account:
    return Account("the session", Cap(settings.max_judge_calls, settings.budget_usd))


def ledger_accounts(settings: Settings) -> dict[str, Account]:
    """The capped accounts that other processes draw on too, by their names in the ledger."""
    accounts = {}
    if settings.run_id and (cap := session_account(settings).cap):
        # Hashed, since a run id can be any text of any length.
        accounts["run " + sha256(settings.run_id.encode(errors="replace")).hexdigest()] = Account("the run", cap)
    return accounts | day_accounts(settings)


def day_accounts(settings: Settings) -> dict[str, Account]:
    """Under a team's cap each user has an account too, capped or not, so that `status` can say who spent it."""
    own, team = Cap(usd=settings.daily_budget_usd), Cap(usd=settings.team_daily_budget_usd)
    if not (own or team):
        return {}
    day = datetime.now(UTC).date().isoformat()
    accounts = {f"day {day}": Account(f"the day {day} (UTC)", own, usd_setting="ATTEST_DAILY_BUDGET_USD")}
    if team:
        accounts[TEAM + day] = Account(f"the team, on {day} (UTC),", team, usd_setting="ATTEST_TEAM_DAILY_BUDGET_USD")
    return accounts


def dollars(usd: Decimal) -> str:
    return f"${usd.normalize():f}"


class Reservation:
    """One attempt's claim on every account. Unless it is settled, it stays counted in full."""

    def __init__(self, settings: Settings, own: list[Account], ledger: Ledger, writer: CapacityLimiter) -> None:
        self._own = own
        self._shared = ledger_accounts(settings)
        self._ledger = ledger
        self._writer = writer
        self._held = Amount()
        self.limits_dollars = any(account.cap.usd is not None for account in [*own, *self._shared.values()])

    async def take(self, wanted: Amount) -> None:
        for account in self._own:
            if not account.cap.admits(account.used, wanted):
                raise account.refusal(account.used, wanted)
        self._hold(wanted)
        if self._shared:
            try:
                await self._record(wanted)
            except BaseException:
                self._hold(Amount())
                raise

    def settle(self, usd: Decimal) -> Amount | None:
        """Swaps the reserved dollars for those spent. Returns the change for `settle_ledger`, if it has one to make."""
        change = self._hold(Amount(self._held.calls, usd))
        return change if self._shared else None

    def settle_ledger(self, change: Amount) -> None:
        """Blocks on the store."""
        self._ledger.adjust(list(self._shared), change)

    def _hold(self, amount: Amount) -> Amount:
        change, self._held = amount - self._held, amount
        for account in self._own:
            account.used += change
        return change

    async def _record(self, wanted: Amount) -> None:
        caps = {name: account.cap for name, account in self._shared.items()}
        try:
            full = await to_thread.run_sync(
                self._ledger.reserve, caps, wanted, abandon_on_cancel=True, limiter=self._writer
            )
        except StoreError as fault:
            raise OwnLimit(
                "budget_exhausted", f"not sent: a cap that processes share must be recorded first, and {fault}"
            ) from None
        if full:
            name, used = full
            raise self._shared[name].refusal(used, wanted)
