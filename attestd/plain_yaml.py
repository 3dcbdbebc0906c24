"""Reads the commonest kind of YAML some twenty times as fast as the full reader, with libyaml's parser.

libyaml knows YAML 1.1, and our files are 1.2. So only what both read alike is read here. Anything else, and every
mistake, is left to the full reader, which also finds the lines for messages.
"""

import re
from typing import Any

import yaml

# Tabs, the line breaks of YAML 1.1, directives and escaped surrogates.
_READ_OTHERWISE = re.compile(r"[\t\x85\u2028\u2029\ufeff]|\r(?!\n)|\\[uU]0*+[dD]|^%", re.MULTILINE).search
# A block of text that starts with a comment or a blank line.
_ODD_BLOCK = re.compile(r"[|>][-+0-9]{0,2}(?: *+#| *+\r?\n *+\r?\n)").search
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_IS_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]{1,30})?").fullmatch
# Whatever might be a date, a merge key or another spelling of a number.
_IS_DOUBTFUL = re.compile(
    r"[-+._0-9][-+._0-9a-fA-FoOxX]*+|[-+]?\.(?i:inf|nan)|\d{4}-\d\d?-\d\d?[Tt ].*|<<|=|[?:].*", re.DOTALL
).fullmatch
_DEEPEST = 40


class NotPlain(Exception):
    """The full reader has to read this text."""


def read_plain(text: str) -> Any:
    """Raises NotPlain."""
    if not yaml.__with_libyaml__ or _READ_OTHERWISE(text) or _ODD_BLOCK(text):
        raise NotPlain
    try:
        return _value_of(yaml.CBaseLoader(text))
    except (yaml.YAMLError, ValueError, TypeError):  # the last is for a key that is a list or an object
        raise NotPlain from None


def _value_of(parser: Any) -> Any:
    scalars: dict[str, Any] = dict(_WORDS)
    # The members of each collection that is open. An object's keys and values take turns.
    outer: list[list[Any]] = []
    members: list[Any] = []
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value: Any = members
            if kind is yaml.MappingEndEvent:
                value = dict(zip(members[::2], members[1::2], strict=True))
                if 2 * len(value) != len(members):
                    raise NotPlain
            (members := outer.pop()).append(value)
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif event.anchor or event.tag or len(outer) > _DEEPEST:
            raise NotPlain
        elif not isinstance(event, yaml.ScalarEvent):
            outer.append(members)
            members = []
        elif event.style:
            members.append(event.value)
        else:
            if event.value not in scalars:
                scalars[event.value] = _unquoted(event.value)
            members.append(scalars[event.value])
    if len(members) != 1 or not isinstance(members[0], dict | list):
        raise NotPlain
    return members[0]


def _unquoted(text: str) -> Any:
    if number := _IS_NUMBER(text):
        return float(text) if number[1] else int(text)
    if _IS_DOUBTFUL(text):
        raise NotPlain
    return text
