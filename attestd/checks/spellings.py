"""One form for the ways in which a model may write the same argument."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from attestd.checks.commands import plain_sql, sql_writes
from attestd.wire.embedded import embedded_json
from attestd.wire.values import identity, payload

# "007" is a code, and "1.10" may be a version, so two texts are never compared as numbers.
_IS_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?", re.ASCII).fullmatch
_IS_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]{0,10}(?:Z|[+-][\d:]{4,5})?").fullmatch
_IS_EMAIL = re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)+").fullmatch
_IS_STATEMENT = re.compile(r"(?i)\s*+(?:insert|update|delete)\s").match
_COMMIT_MESSAGE = re.compile(r"""(\bgit commit(?: -a)? -a?m )(?:"[^"$`\\]*+"|'[^']*+')""")


def meaning(value: Any) -> Hashable:
    """Values that say the same thing have the same meaning. `say_the_same` has the last word."""
    if isinstance(value, float | Decimal) and not float(value).is_integer():
        return Decimal(f"{value:.15g}")  # 0.1 + 0.2 is 0.3
    if not isinstance(value, str):
        return identity(value)
    if _IS_NUMBER(value):
        return meaning(Decimal(value))
    if _IS_TIME(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    if _IS_EMAIL(value):
        return value.lower()
    if _IS_STATEMENT(value) and sql_writes(value):
        return plain_sql(value)
    with suppress(RecursionError):
        if data := embedded_json(value):
            return "json", identity(payload(data))
    return _COMMIT_MESSAGE.sub(r"\1''", value).rstrip("\n")


def say_the_same(one: Any, other: Any) -> bool:
    if identity(one) == identity(other):
        return True
    are_numerals = all(isinstance(each, str) and _IS_NUMBER(each) for each in (one, other))
    return not are_numerals and meaning(one) == meaning(other)
