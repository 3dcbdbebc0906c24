"""Whether a shell command or an SQL statement only reads. Whatever is not recognised does not."""

import re
import shlex
from itertools import groupby

from attestd.checks.argument_kinds import vocabulary

_PROGRAMS = vocabulary(
    "basename cat cd cut df diff dirname du echo egrep file find grep head jq ls mypy nl printf ps pwd pytest realpath "
    "rg sort stat tail test tr tree true uname wc which whoami"
)
_SUBCOMMANDS = re.compile(
    r"git (?:status|diff|log|show|blame|grep|ls-files|rev-parse)|(?:npm|pnpm|yarn|cargo|go|make) (?:run )?test"
    r"|python[\d.]* -m pytest|sed -n [\d,$]+p|kubectl (?:get|describe|logs)|docker (?:ps|logs|images)"
).match
_WRITING_OPTION = re.compile(r"-(?:delete|exec|ok|fprint|fls|-output|-in-place|-pre\b)").match
_DISCARDED_OUTPUT = re.compile(r"[12&]?> ?/dev/null(?!\S)|2>&1")
# The lexer is slow, and a longer command carries data.
_LONGEST_COMMAND = 10_000
_SEPARATORS = frozenset({"|", "||", "&&", ";"})

_SQL_READ = re.compile(r"(?i)[\s(]*(?:select|with|show|explain|describe)\b").match
_SQL_STRING = re.compile(r"'[^']*'")
_SQL_CHANGE = re.compile(r"(?i)\b(?:insert|update|delete|drop|alter|create|truncate|merge|grant|into)\b").search
# Shaped closely enough that a search for "update my address" is not one.
_SQL_WRITE = re.compile(
    r"(?i)(?:^|[;()])\s*+(?:(?:insert|replace|merge)\s+(?:or \w+ )?into\s|update\s+\S+\s+set\s|delete\s+from\s"
    r"|(?:drop|alter|create|truncate)\s+(?:table|index|view|schema|database)\s)"
).search


def sql_writes(text: str) -> bool | None:
    """None if the text is not SQL."""
    bare = _SQL_STRING.sub("''", text)
    if _SQL_WRITE(bare):
        return True
    return False if _SQL_READ(bare) and not _SQL_CHANGE(bare) else None


def shell_only_reads(command: str) -> bool:
    if len(command) > _LONGEST_COMMAND or "`" in command or "$(" in command:
        return False
    lexer = shlex.shlex(_DISCARDED_OUTPUT.sub(" ", command).replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return all(is_separator or _reads([*words]) for is_separator, words in groupby(lexer, _SEPARATORS.__contains__))
    except ValueError:  # an open quote
        return False


def _reads(words: list[str]) -> bool:
    is_plain = not any(_WRITING_OPTION(word) or (word and not word.strip("();<>|&")) for word in words)
    if words[0] in ("sort", "sed", "tree") and any(word.startswith(("-o", "-i")) for word in words):
        return False
    return is_plain and (words[0] in _PROGRAMS or bool(_SUBCOMMANDS(" ".join(words))))
