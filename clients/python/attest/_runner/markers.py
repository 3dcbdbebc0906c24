"""The markers that take arguments."""

import math
import os
from typing import Any, NamedTuple

import pytest

from attest._scope import Scope


class BadMarker(Exception):
    pass


class CasesOptions(NamedTuple):
    file: str | os.PathLike[str]
    min_pass_rate: float | None = None
    concurrency: int | None = None
    id: str | None = None
    encoding: str | None = None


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
                raise BadMarker("attest_tier takes one whole number, as in attest_tier(2)")
    return None


def deselect_tiers_above(highest: int, config: pytest.Config, items: list[pytest.Item]) -> None:
    kept: list[pytest.Item] = []
    dropped: list[pytest.Item] = []
    for item in items:
        try:
            level = _tier_of(item)
        except BadMarker:  # kept, so that it fails with the reason
            level = None
        (kept if level is None or level <= highest else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def apply_markers(item: pytest.Item, scope: Scope) -> str | None:
    """Puts the markers' limits on the scope. Returns what is wrong with them, if anything is."""
    try:
        _tier_of(item)
        if (faults := item.get_closest_marker("attest_faults")) and (faults.args or faults.kwargs):
            raise BadMarker("attest_faults takes no arguments")
        scope.needs_faults = faults is not None
        if budget := item.get_closest_marker("attest_budget"):
            scope.budget = _budget(budget)
        if rate := item.get_closest_marker("attest_min_pass_rate"):
            if rate.kwargs or len(rate.args) != 1 or not _is_number(rate.args[0], 1):
                raise BadMarker("attest_min_pass_rate takes one number from 0 to 1, as in attest_min_pass_rate(0.9)")
            scope.min_pass_rate = rate.args[0]
        if (cases := item.get_closest_marker("attest_cases")) and (count := cases_options(cases).concurrency):
            scope.concurrency = count
        elif at_once := item.get_closest_marker("attest_concurrency"):
            if at_once.kwargs or len(at_once.args) != 1 or not _is_count(at_once.args[0]):
                raise BadMarker("attest_concurrency takes one whole number of at least 1, as in attest_concurrency(8)")
            scope.concurrency = at_once.args[0]
    except BadMarker as mistake:
        return str(mistake)
    return None


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 1


def cases_options(marker: pytest.Mark) -> CasesOptions:
    is_file = len(marker.args) == 1 and isinstance(marker.args[0], str | os.PathLike)
    if not (is_file and marker.kwargs.keys() <= set(CasesOptions._fields[1:])):
        raise BadMarker(f"attest_cases takes a file, and only the keywords {', '.join(CasesOptions._fields[1:])}")
    options = CasesOptions(*marker.args, **marker.kwargs)
    if options.min_pass_rate is not None and not _is_number(options.min_pass_rate, 1):
        raise BadMarker(f"attest_cases: min_pass_rate must be a number from 0 to 1, not {options.min_pass_rate!r}")
    if options.concurrency is not None and not _is_count(options.concurrency):
        raise BadMarker(f"attest_cases: concurrency must be a whole number >= 1, not {options.concurrency!r}")
    if not all(isinstance(name, str | None) for name in (options.id, options.encoding)):
        raise BadMarker("attest_cases: id and encoding are names, as in id='ticket'")
    return options


def _budget(marker: pytest.Mark) -> dict[str, float | None]:
    if marker.args or not marker.kwargs or not marker.kwargs.keys() <= {"max_judge_calls", "max_cost_usd"}:
        raise BadMarker("attest_budget takes only the keywords max_judge_calls and max_cost_usd")
    calls, dollars = marker.kwargs.get("max_judge_calls"), marker.kwargs.get("max_cost_usd")
    if calls is not None and not (type(calls) is int and calls >= 0):
        raise BadMarker(f"attest_budget: max_judge_calls must be a whole number >= 0, not {calls!r}")
    if dollars is not None and not _is_number(dollars):
        raise BadMarker(f"attest_budget: max_cost_usd must be a number >= 0, not {dollars!r}")
    return {"max_judge_calls": calls, "max_cost_usd": dollars}
