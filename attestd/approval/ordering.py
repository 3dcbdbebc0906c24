"""Which writes have to keep their order: those to one record, unless either order plainly leaves it the same.

Two writes may swap if both only add something, if one only leaves a remark, or if they set different fields. A write
that names no field, such as `cancel_order(id)`, may change any.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from attestd.checks.argument_kinds import is_id, last_word, vocabulary, words_of
from attestd.checks.call_patterns import ANY
from attestd.checks.writes import makes_something_new, tool_words
from attestd.wire.values import as_text, identity

_SETTERS = vocabulary("change set switch update")
_MOVERS = vocabulary("assign move reassign rename")
_ADDERS = vocabulary("append charge credit deposit issue pay refund")
_REMARKS = vocabulary("comment email event log message note notification reply sms")
# In set_field(id, field="status", value="open"), `field` says what `value` sets.
_FIELD_NAMES = vocabulary("attribute column field name option property setting")
_GENERIC_NAMES = vocabulary("enabled on to value")
# Beside an id, these are a record's fields and not its name.
_CONTACTS = vocabulary("email slug url username")
_PEOPLE = vocabulary("customer user")
_PLACES = vocabulary("endpoint file uri url")
_IS_CODE = re.compile(r"[A-Z]++[-_]?\d[\w-]*+|\{\{new.*").fullmatch
_SQL_TABLE = re.compile(r"(?i)\s*+(update|delete\s++from|insert\s++into)\s++([\w.\"`]++)").match
_SQL_ID = re.compile(r"(?is)\bwhere\b.*?\b(\w*id)\s*+=\s*+'?([\w-]++)").search
_FILES = re.compile(r"(?<![\w./-])[\w./~]*[./]\w[\w./-]*+|(?<=> )\w++").findall
# How many earlier writes to a record each one is compared with.
_MOST_RIVALS = 50


class _Write(NamedTuple):
    # The values that say which record it is, by the kind of thing that each names. A bare `id` has the kind "".
    ids: Mapping[str, Hashable]
    fields: Mapping[tuple[str, ...], Hashable]
    only_adds: bool


def predecessors(calls: Sequence[dict[str, Any]], places: Sequence[Mapping[int, int]]) -> dict[int, list[int]]:
    """For a call's position, those of the calls that it must follow. `places` has each good run's step for each."""
    before: dict[int, set[int]] = {}
    for one, other in _rivals(calls):
        orders = {run[one] < run[other] for run in places if one in run and other in run}
        if len(orders) == 1:
            first, second = (one, other) if True in orders else (other, one)
            before.setdefault(second, set()).add(first)
    # What follows from the others is left out. An optional call may be absent, so nothing follows through it.
    return {
        position: sorted(earlier.difference(*(before.get(it, ()) for it in earlier if "optional" not in calls[it])))
        for position, earlier in before.items()
    }


def _rivals(calls: Sequence[dict[str, Any]]) -> Iterator[tuple[int, int]]:
    writes = [_write_of(call["tool"], call["args"]) for call in calls]
    keys = [(call["tool"], identity(call["args"])) for call in calls]
    by_id: dict[Hashable, list[int]] = {}
    for position, write in enumerate(writes):
        for value in {*write.ids.values()}:
            earlier = by_id.setdefault(value, [])
            for other in earlier[-_MOST_RIVALS:]:
                if keys[other] != keys[position] and _interfere(writes[other], write):
                    yield other, position
            earlier.append(position)


def _interfere(one: _Write, other: _Write) -> bool:
    if (one.only_adds and other.only_adds) or not (_is_within(one.ids, other.ids) or _is_within(other.ids, one.ids)):
        return False
    if one.only_adds or other.only_adds or not (one.fields and other.fields):
        return True
    return any(other.fields.get(field, value) != value for field, value in one.fields.items())


def _is_within(some: Mapping[str, Hashable], ids: Mapping[str, Hashable]) -> bool:
    """Order 1 is not ticket 1, but an id that is no small number names one thing under any name."""
    return all(
        ids.get(kind, ids.get("")) == value or (value in ids.values() and not (kind and str(value).isdecimal()))
        for kind, value in some.items()
    )


def _write_of(tool: str, args: dict[str, Any]) -> _Write:
    words = tool_words(tool)
    for name, value in args.items():
        if last_word(name) in ("sql", "query", "statement") and (found := _SQL_TABLE(str(value))):
            row = _SQL_ID(value[:2000])
            place = {"table": found[2].lower()} | ({row[1].lower(): f"{found[2].lower()} {row[2]}"} if row else {})
            return _Write(place, {}, found[1].lower().startswith("insert"))
        if last_word(name) in ("command", "cmd") and not any(map(is_id, args, args.values())):
            text = " ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
            return _Write({file: file for file in _FILES(text[:2000])}, {}, False)
    given = {name: value for name, value in args.items() if value != ANY}
    is_remark = (makes_something_new(tool) and not _REMARKS.isdisjoint(words)) or words[:1] in (("notify",), ("track",))
    if is_remark or not words:
        return _Write({}, {}, True)
    names = _locators(words, given)
    rest = {name: value for name, value in args.items() if name not in names}
    if "value" in rest and (label := next((name for name in rest if name in _FIELD_NAMES), None)):
        rest = {as_text(rest[label]): rest["value"]}
    elif _SETTERS.issuperset(words[:1]):  # set_price(value) and set_stock(value) set different things
        rest = {words[-1] if name in _GENERIC_NAMES else name: value for name, value in rest.items()}
    else:  # cancel_order(id, reason) changes more than the reason
        rest = {name: value for name, value in rest.items() if value != ANY and name != "reason"}
    only_adds = makes_something_new(tool) or not _ADDERS.isdisjoint(words) or str(args.get("method")).upper() == "POST"
    ids: dict[str, Hashable] = {_kind(name): as_text(given[name]) for name in names}
    return _Write(ids or {"tool": tool}, dict(_leaves(rest)), only_adds)


def _locators(words: tuple[str, ...], args: dict[str, Any]) -> list[str]:
    """The arguments that say which record is meant."""
    sets, moves = not _SETTERS.isdisjoint(words), not _MOVERS.isdisjoint(words)
    names = [
        name
        for name, value in args.items()
        if is_id(name, value) or (isinstance(value, str) and (last_word(name) in _PLACES or _IS_CODE(value)))
    ]
    if not names:
        # As `room` in set_light(room, level). All that set_mode(mode) takes is the new value.
        texts = [name for name, value in args.items() if isinstance(value, str) and name not in ("status", "state")]
        return texts[:1] if len(args) > 1 or not sets else []
    if sets and any(last_word(name) == "id" for name in names):
        names = [name for name in names if last_word(name) not in _CONTACTS]
    is_named = {name: _kind(name) in words for name in names}
    if len(names) == len(args) > 1 and (sets or moves):
        # With nothing but ids, one is the new value: set_owner(ticket_id, owner_id), assign_ticket(ticket_id, user_id).
        named = [name for name in names if _kind(name) == words[-1]]
        value = named[0] if sets and named else names[-1]
        return [name for name in names if name != value or (moves and is_named[name])]
    # In update_booking(booking_id, payment_id), the second is no part of the record's name. An earlier id may be,
    # unless it only says whose record this is.
    if not (places := [place for place, name in enumerate(names) if is_named[name]]):
        return names
    return [name for name in names[: places[-1] + 1] if is_named[name] or _kind(name) not in _PEOPLE]


def _kind(name: str) -> str:
    words = [word for word in words_of(name) if word not in ("id", "uuid", "number", "no")]
    return words[-1] if words else ""


def _leaves(fields: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Hashable]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*keys, name))
        else:
            yield (*keys, name), identity(value)
