"""Whether a shell command or an SQL statement only reads. Whatever is not recognised does not."""

import re
import shlex
from itertools import groupby

from attestd.checks.argument_kinds import vocabulary

_PROGRAMS = vocabulary(
    "basename cat cd cut df diff dirname du echo egrep file find grep head jq ls mypy nl printf ps pwd pytest realpath "
    "rg sleep sort stat tail test tr tree true uname wc which whoami"
)
_SUBCOMMANDS = re.compile(
    r"(?:git (?:--no-pager |-C \S+ )*(?:status|diff|log|show|blame|grep|ls-files|rev-parse"
    r"|(?:branch|remote)(?: -[arv]+| --show-current)*$)|(?:npm|pnpm|yarn|cargo|go|make) (?:run )?test(?::unit|:e2e)?"
    r"|unittest|jest|vitest|eslint|ruff check|tsc --noEmit|pip3? (?:list|show|freeze)|sed -n [\d,$]+p"
    r"|kubectl (?:get|describe|logs)|docker (?:ps|logs|images)|gh (?:issue|pr|run) (?:diff|list|view)"
    r"|curl(?: -[fiILsS]+)* https?:\S+$|(?:date(?: \+\S+)?|env|uniq(?: -[cdu])?|[\w.]+ --version)$)(?!\S)"
).match
# These only start the command that follows them.
_LAUNCHERS = re.compile(r"^(?:(?:[A-Z_]+=\S*|timeout \d+\w?|(?:uv|poetry) run|npx|python[\d.]* -m|xargs(?: -0)?) )*+")
_WRITING_OPTION = re.compile(
    r"-(?:delete|exec|ok|fprint|fls|-output|-in-place|-pre\b|-fix(?!ed|tures)|-add-noqa|-(?:snapshot-)?update)"
).match
_DISCARDED_OUTPUT = re.compile(r"[12&]?> ?/dev/null(?!\S)|2>&1")
# The lexer is slow, and a longer command carries data.
_LONGEST_COMMAND = 10_000
_SEPARATORS = frozenset({"|", "||", "&&", ";"})

_SQL_READ = re.compile(r"(?i)[\s(]*(?:select|with|show|explain|describe|pragma table_\w+)\b").match
_SQL_STRING_OR_COMMENT = re.compile(r"(?s)('[^']*+')|--[^\n]*+|/\*.*?(?:\*/|\Z)")
_SQL_PIECES = re.compile(r"""'[^']*+'|"[^"]*+"|--[^\n]*+|\w++|\S""").findall
_SQL_CHANGE = re.compile(r"(?i)\b(?:insert|update|delete|drop|alter|create|truncate|merge|grant|into)\b").search
# Shaped closely enough that a search for "update my address" is not one.
_SQL_WRITE = re.compile(
    r"(?i)(?:^|[;()])\s*+(?:(?:insert|replace|merge)\s+(?:or \w+ )?into\s|update\s+\S+\s+(?:(?:as )?\w+ )?set\s"
    r"|delete\s+from\s|(?:drop|alter|create|truncate)\s+(?:table|index|view|schema|database)\s"
    r"|(?-i:TRUNCATE|GRANT|REVOKE|CALL)\s)"
).search


def sql_writes(text: str) -> bool | None:
    """None if the text is not SQL."""
    bare = _SQL_STRING_OR_COMMENT.sub(lambda found: "''" if found[1] else " ", text)
    if _SQL_WRITE(bare):
        return True
    return False if _SQL_READ(bare) and not _SQL_CHANGE(bare) else None


def plain_sql(text: str) -> str:
    """The statement without its layout, its last semicolon, and its case outside quotes."""
    pieces = (piece if piece[0] in "'\"" else piece.lower() for piece in _SQL_PIECES(text) if piece[:2] != "--")
    return " ".join(pieces).removesuffix(" ;")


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
    # A quoted space stays inside its word.
    line = " ".join("_".join(word.split()) for word in words)
    program, *options = _LAUNCHERS.sub("", line).split(" ")
    if program in ("sort", "sed", "tree") and any(word.startswith(("-o", "-i")) for word in options):
        return False
    if program not in _PROGRAMS and "-u" in options and program not in ("git", "uniq"):  # it updates snapshots
        return False
    return is_plain and (program in _PROGRAMS or bool(_SUBCOMMANDS(" ".join([program, *options]))))
