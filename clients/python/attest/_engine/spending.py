"""What is left of an engine's session caps, so that a restart never brings a fresh budget."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from attest._proto.types import EvaluateBatchResult
from attestd.wire.variables import run_id_in

_UNKNOWN = Decimal("Infinity")
_NOTHING = Decimal(0)
_ATTEMPTS_FOR_EACH_CALL = Decimal(4)
_PROVIDER_FAILURES = ("provider_unavailable", "provider_auth")


@dataclass(eq=False)
class Entry:
    judge_calls: Decimal = _NOTHING
    dollars: Decimal = _NOTHING


class Spending:
    """An upper bound on what one engine has used. Until it is answered, a request counts as all that it may spend."""

    def __init__(self) -> None:
        self._open: set[Entry] = set()
        self._settled = Entry()
        self._lock = threading.Lock()

    def open(self, method: str, params: Mapping[str, Any]) -> Entry | None:
        """Call it before sending. Returns the entry to settle, if the reply will say what was used."""
        if method == "generate_user_message":
            self._add(Entry(_ATTEMPTS_FOR_EACH_CALL, _UNKNOWN))
        if method != "evaluate_batch":
            return None
        types = [assertion.get("type") for assertion in params.get("assertions") or () if isinstance(assertion, dict)]
        if "llm_judge" not in types and "embedding" not in types:
            return None
        budget = params.get("budget")
        entry = Entry(
            _limit(budget, "max_judge_calls") if "llm_judge" in types else _NOTHING, _limit(budget, "max_cost_usd")
        )
        self._open.add(entry)
        return entry

    def refused(self, entry: Entry | None) -> None:
        self._open.discard(entry)

    def settle(self, entry: Entry | None, result: msgspec.Raw) -> None:
        if entry is None:
            return
        try:
            batch = msgspec.json.decode(result, type=EvaluateBatchResult)
        except msgspec.ValidationError:
            return
        usage = batch.usage
        # A failed attempt keeps its reservation, and no reply says how large that was.
        failures = usage.retry_cost_usd or any(row.reason in _PROVIDER_FAILURES for row in batch.results)
        self._add(Entry(Decimal(usage.judge_calls), entry.dollars if failures else Decimal(repr(usage.cost_usd))))
        self._open.discard(entry)

    def lowered_caps(self, env: Mapping[str, str]) -> dict[str, str]:
        """The caps for the next engine. With a run id, the engines' shared ledger keeps count instead."""
        if run_id_in(env):
            return {}
        entries = [*self._open, self._settled]
        used = {
            "ATTEST_MAX_JUDGE_CALLS": sum(entry.judge_calls for entry in entries),
            "ATTEST_BUDGET_USD": sum(entry.dollars for entry in entries),
        }
        return {
            name: f"{max(Decimal(env[name]) - amount, _NOTHING):f}"
            for name, amount in used.items()
            if env.get(name, "").strip()
        }

    def _add(self, entry: Entry) -> None:
        with self._lock:
            self._settled.judge_calls += entry.judge_calls
            self._settled.dollars += entry.dollars


def _limit(budget: object, name: str) -> Decimal:
    limit = budget.get(name) if isinstance(budget, dict) else None
    return Decimal(str(limit)) if isinstance(limit, (int, float, Decimal)) and limit >= 0 else _UNKNOWN
