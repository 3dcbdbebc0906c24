"""A mutant, and the small changes of a value that several operators make."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, Literal, NamedTuple

from attestd.mutation.subjects import Snapshot
from attestd.wire.display import clip
from attestd.wire.trace import Trace
from attestd.wire.values import encode, is_number

# `writes` changes what the run wrote, and `conversation` makes it disagree with what was said. Good runs differ in the
# other two: `reads` changes calls but no write, and `wording` cuts the answer short.
Group = Literal["writes", "conversation", "reads", "wording"]


class Suggestion(NamedTuple):
    description: str
    spec: dict[str, Any]
    type: str = "trace"


class Mutant(NamedTuple):
    """Its parts are made when they are asked for, since a sample needs few of them."""

    site: str
    description: str
    group: Group
    # The changed trace, or the changed snapshots.
    build: Callable[[], Trace | list[Snapshot]]
    # The specs that may kill it, the best first.
    suggestions: Callable[[], Iterable[Suggestion]]


def perturbed(value: Any) -> Any:
    """None for a value that is no scalar, or that cannot be changed in this way."""
    if isinstance(value, str):
        return f"{value}_x"
    if isinstance(value, bool):
        return not value
    if is_number(value) and (isinstance(value, int) or isfinite(value * 2)):
        return value * 2 or 1
    return None


def key_of(fields: Mapping[str, Any]) -> str | None:
    """The field that says which record a call or a record is about."""
    names = (name for name in sorted(fields) if name == "id" or name.endswith("_id"))
    return next((name for name in names if isinstance(fields[name], str) or is_number(fields[name])), None)


def labelled(name: str, fields: Mapping[str, Any]) -> str:
    """For example: book_room (guest_id=G9)."""
    return f"{name} ({key}={clip(str(fields[key]), 60)})" if (key := key_of(fields)) else name


def change(old: Any, new: Any) -> str:
    return f"({clip(encode(old).decode(), 60)} -> {clip(encode(new).decode(), 60)})"
