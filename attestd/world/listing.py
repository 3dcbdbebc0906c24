"""The query parameters that sort a list, and that pick one page of it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from attestd.world.definition import Paging, Record, Sorting
from attestd.world.values import Unfit, to_json

# -created, created:desc, created desc and created_desc. In a query string, +created arrives with a space.
_SORT_KEY = re.compile(r"(?is)\s*+([-+]?)(.*?)(?:(?:^|[ :._-])(asc|desc)(?:ending)?)?\s*+").fullmatch
_MOST_SORT_KEYS = 8
_LONGEST_SORT = 500


class Page(NamedTuple):
    ids: list[str]
    # The cursor that gets the next page, if there is one.
    next: str | None


def sorted_ids(records: Mapping[str, Record], sorting: Sorting, query: Mapping[str, str]) -> list[str]:
    """Records that tie, as all do on a field that none has, keep the order of their making, or its reverse."""
    descends = query.get(sorting.order or "", "").lower().startswith("desc")
    ids = list(records)
    for key in reversed(query.get(sorting.by or "", "")[:_LONGEST_SORT].split(",")[:_MOST_SORT_KEYS]):
        found = _SORT_KEY(key)
        assert found is not None
        sign, field, direction = found.groups("")
        is_reversed = sign == "-" or direction.lower() == "desc" or (descends and not (sign or direction))
        if any(field in record for record in records.values()):
            ids.sort(key=lambda each: _rank(records[each].get(field)), reverse=is_reversed)
        elif is_reversed:
            ids.reverse()
    return ids


def _rank(value: Any) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 1, value
    return (2, value) if isinstance(value, str) else (0, 0) if value is None else (3, to_json(value))


def page_of(ids: list[str], paging: Paging, query: Mapping[str, str]) -> Page:
    """With no size, the first page has them all."""

    def number(name: str | None, least: int, default: int) -> int:
        if name is None or name not in query:
            return default
        if not (re.fullmatch(r"[0-9]{1,16}", query[name]) and int(query[name]) >= least):
            raise Unfit(f"{name}_must_be_a_whole_number_from_{least}")
        return int(query[name])

    size = number(paging.size, 1, len(ids))
    start = number(paging.offset, 0, 0) + (number(paging.page, 1, 1) - 1) * size
    page = ids[start : start + size]
    return Page(page, page[-1] if page and start + size < len(ids) else None)
