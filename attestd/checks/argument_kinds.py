"""What an argument's name and value say about it: that it is free text, an id, or a value that no two runs share.

Whatever is not recognised here is taken to matter.
"""

import re
from functools import lru_cache
from typing import Any

from attestd.wire.values import is_number


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+").findall
_TEXT_NAMES = vocabulary(
    "comment comments description explanation feedback instructions justification memo message msg note notes prompt "
    "question rationale reasoning remark remarks summary thinking thought thoughts why"
)
# These may also hold a choice, a file's data or a request's.
_TEXT_OR_DATA_NAMES = vocabulary("body content context details html reason reply response text")
# However much their values read like a sentence.
_EXACT_NAMES = vocabulary(
    "address city cmd code command destination diff expression file filename id input key location name option origin "
    "patch path pattern query regex script sql state statement status str street string title type url value"
)
_ID_NAMES = vocabulary("id ids uuid guid ref reference sku number no code key path filename email username slug")
_CODE = re.compile(r"(?m)[{}`|\\]|\w\(|(?<!\S)--?[a-z]|[=;] *+$|\w ?[:=]=|^ *+(?:[\w.]++ ?=|\[)|&&").search
# ordered_by_mistake, FRAUD, RC-12 or 250.
_NOT_WORDS = re.compile(r"(?=[!-~]*?[_0-9@/])[!-~]++|[A-Z]++").fullmatch
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][a-z]+)?[.,!?:;]?").fullmatch
_FEWEST_WORDS = 5

_CLOCK_NAME = re.compile(
    r"(?:^|(?<!thread)_)(?:timestamp|ts|now|current_time|(?:created|updated|modified|requested|sent|submitted|issued|generated"
    r"|logged|recorded|processed|received|cancell?ed|refunded|completed)_(?:at|time))(?:_ms|_utc)?$"
).search
_ALWAYS_NEW_NAME = re.compile(r"idempoten|nonce|dedup|^(?:correlation|trace|span|tool_call)_id$|^client_token$").search


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD(name))


def words_of(name: str) -> tuple[str, ...]:
    """getOrderID, get-order-id and get_order_id all give get, order, id."""
    return _words(name[-200:])


def last_word(name: str) -> str:
    return words[-1] if (words := words_of(name)) else ""


def is_free_text(name: str, value: Any) -> bool:
    """Whether another good run would put the same thing in other words. Code, commands and addresses are not."""
    if not isinstance(value, str):
        return False
    if (word := last_word(name)) in _TEXT_OR_DATA_NAMES:
        return _has_sentences(value) or not (_NOT_WORDS(value) or _CODE(value))
    return word in _TEXT_NAMES or (word not in _EXACT_NAMES and _has_sentences(value) and not _CODE(value))


def is_choice(name: str, value: str) -> bool:
    """Whether a value that a look-up returned names a thing. A note or a reason may be the same by chance."""
    return bool(_NOT_WORDS(value)) or last_word(name) not in _TEXT_NAMES | _TEXT_OR_DATA_NAMES | {"title", "subject"}


def _has_sentences(text: str) -> bool:
    words = text[:2000].split()
    lower = sum(word.islower() and bool(_PLAIN_WORD(word)) for word in words)
    return len(words) >= _FEWEST_WORDS and 2 * lower > len(words)


def is_id(name: str, value: Any) -> bool:
    """Whether the argument names a record, a file or a person."""
    return last_word(name) in _ID_NAMES and (type(value) is int or (isinstance(value, str) and bool(value.strip())))


def is_always_new(name: str, value: Any) -> bool:
    """An idempotency key, or the time of the call. A time that the user asked for is neither."""
    name = "_".join(words_of(name))
    return (isinstance(value, str) or is_number(value)) and bool(_ALWAYS_NEW_NAME(name) or _CLOCK_NAME(name))


def is_incidental(name: str, value: Any) -> bool:
    """Whether a call means the same with this argument as without it."""
    return value is None or name in ("timeout", "timeout_ms") or is_always_new(name, value) or is_free_text(name, value)
