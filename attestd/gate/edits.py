"""Reads two labels of a check (see `core.labels`) to tell whether an edit made it easier to pass."""

import re

_SOFT = " (soft)"
_NUMBER = re.compile(r"(?<=[ =])-?\d+(?:\.\d+)?(?:e[+-]?\d+)?(?= |$)")
_UPPER_LIMIT = re.compile(r"(?: lte? |_under (?:\w+=)?| max\w*=)$").search
_LOWER_LIMIT = re.compile(r"(?: gte? | threshold=| min\w*=)$").search
# Every item of such a list is a demand.
_DEMANDS = re.compile(r"((?:.* )?(?:keyword_all|forbidden|required_tools|forbidden_tools)) \[(.*)\]").fullmatch


def shape_of(label: str) -> str:
    """What stays when only its limits, its list or its softness are edited."""
    label = label.removesuffix(_SOFT)
    return listed[1] if (listed := _DEMANDS(label)) else _NUMBER.sub("#", label)


def is_loosened(before: str, after: str) -> bool:
    """False also if the labels do not show it."""
    if shape_of(before) != shape_of(after):
        return False
    if after.endswith(_SOFT) and not before.endswith(_SOFT):
        return True
    before, after = before.removesuffix(_SOFT), after.removesuffix(_SOFT)
    if (old_list := _DEMANDS(before)) and (new_list := _DEMANDS(after)):
        return not set(old_list[2].split(",")) <= set(new_list[2].split(","))
    for old, new in zip(_NUMBER.finditer(before), _NUMBER.finditer(after), strict=False):
        lead, rise = before[: old.start()], float(new[0]) - float(old[0])
        if (rise > 0 and _UPPER_LIMIT(lead)) or (rise < 0 and _LOWER_LIMIT(lead)):
            return True
    return False
