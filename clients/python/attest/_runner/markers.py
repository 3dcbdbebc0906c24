"""The markers that take arguments."""

import math
from typing import Any

import pytest

from attest._scope import Scope


class _BadMarker(Exception):
    pass


def _is_number(value: Any, highest: float = math.inf) -> bool:
    return type(value) in (int, float) and math.isfinite(value) and 0 <= value <= highest


def _tier_of(item: pytest.Item) -> int | None:
    """The closest tag wins: the function's, then its class's, then the module's."""
    for node in reversed(item.listchain()):
        if isinstance(node, (pytest.Function, pytest.Class)) and isinstance(
            tag := getattr(node.obj, "_attest_tier", None), int
        ):
            return tag
        for marker in node.own_markers:
            if marker.name == "attest_tier":
                match [*marker.args, *marker.kwargs.values()]:
                    case [level] if type(level) is int and marker.kwargs.keys() <= {"level"}:
                        return level
                raise _BadMarker("attest_tier takes one whole number, as in attest_tier(2)")
    return None


def deselect_tiers_above(highest: int, config: pytest.Config, items: list[pytest.Item]) -> None:
    kept: list[pytest.Item] = []
    dropped: list[pytest.Item] = []
    for item in items:
        try:
            level = _tier_of(item)
        except _BadMarker:  # kept, so that it fails with the reason
            level = None
        (kept if level is None or level <= highest else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def apply_markers(item: pytest.Item, scope: Scope) -> str | None:
    """Puts the markers' limits on the scope. Returns what is wrong with them, if anything is."""
    try:
        _tier_of(item)
        if budget := item.get_closest_marker("attest_budget"):
            scope.budget = _budget(budget)
        if rate := item.get_closest_marker("attest_min_pass_rate"):
            if rate.kwargs or len(rate.args) != 1 or not _is_number(rate.args[0], 1):
                raise _BadMarker("attest_min_pass_rate takes one number from 0 to 1, as in attest_min_pass_rate(0.9)")
            scope.min_pass_rate = rate.args[0]
    except _BadMarker as mistake:
        return str(mistake)
    return None


def _budget(marker: pytest.Mark) -> dict[str, float | None]:
    if marker.args or not marker.kwargs or not marker.kwargs.keys() <= {"max_judge_calls", "max_cost_usd"}:
        raise _BadMarker("attest_budget takes only the keywords max_judge_calls and max_cost_usd")
    calls, dollars = marker.kwargs.get("max_judge_calls"), marker.kwargs.get("max_cost_usd")
    if calls is not None and not (type(calls) is int and calls >= 0):
        raise _BadMarker(f"attest_budget: max_judge_calls must be a whole number >= 0, not {calls!r}")
    if dollars is not None and not _is_number(dollars):
        raise _BadMarker(f"attest_budget: max_cost_usd must be a number >= 0, not {dollars!r}")
    return {"max_judge_calls": calls, "max_cost_usd": dollars}
