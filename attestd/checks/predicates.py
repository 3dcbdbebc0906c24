"""The operators that compare an argument with another value."""

from collections.abc import Callable
from typing import Any, Literal

from attestd.checks.base import COMPARE
from attestd.wire.values import exact, identity, is_number

Operator = Literal["eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in"]


def operand_problem(op: Operator, operand: Any, *, orders_strings: bool = False) -> str | None:
    """Why `operand` cannot stand on the right of `op`."""
    if op in ("eq", "ne"):
        return None
    if op in ("in", "not_in"):
        return None if isinstance(operand, list) else f"{op} needs a list"
    if is_number(operand) or (orders_strings and isinstance(operand, str)):
        return None
    return f"{op} needs a number{' or a string' if orders_strings else ''}"


def predicate(op: Operator, operand: Any) -> Callable[[Any], bool]:
    """Tests a value against a fit operand. A value of another kind than an ordered operand never passes."""
    if op in ("eq", "ne", "in", "not_in"):
        members = frozenset(map(identity, operand if op in ("in", "not_in") else [operand]))
        wanted = op in ("eq", "in")
        return lambda value: (identity(value) in members) is wanted
    compare = COMPARE[op]
    if isinstance(operand, str):
        return lambda value: isinstance(value, str) and compare(value, operand)
    bound = exact(operand)
    return lambda value: is_number(value) and compare(exact(value), bound)
