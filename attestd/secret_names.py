"""Which names say that their value is a secret. The patterns ignore case, and the public ones suit RE2 too."""

import re
from functools import lru_cache

# Shorter values are too often ordinary words.
SHORTEST_SECRET = 8

PASSWORD = r"pass(?:word|wd|phrase)"
# These cannot be mistaken, so they count in running text too.
CREDENTIAL = (
    rf"(?:api|subscription|access|secret)[-_]?key|client[-_]?secret|(?:access|refresh|auth|api)[-_]?token|{PASSWORD}"
)
# Values that people choose or type, of which there are few enough to try them all.
_GUESSABLE = rf"{PASSWORD}|pass[-_]?code|pwd|secret|cv[vc]|otp|ssn|pin|(?:security|verification|auth)[-_]?code"
_LAST_WORD = rf"{_GUESSABLE}|credentials?|cookie|authorization|private[-_]?key"
# Every name that `is_secret` knows ends in one of these.
MEMBER = rf"(?:{CREDENTIAL}|{_LAST_WORD}|pass|token)[\d_]*"

# In these four places a bare `key` is a credential. In a tool's arguments it names a record.
VARIABLE = r"(?:KEY|TOKEN|SECRET|PASSWORD|_PASS|_PWD|PASSWD|CREDENTIALS?|DSN|AUTH)$"
HEADER = r"(?:authorization|cookie|key|token|secret|auth)$"
PARAMETER = (
    r"(?:api[-_]?)?key|(?:\w{1,20}[-_])?token|(?:client_)?secret|password|sig|[\w-]{0,10}(?:signature|credential)"
)
FLAG_WORD = r"key|token|secret|pass|auth|credential"

_WORD_START = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z]))"
_IS_CREDENTIAL = rf"(?:{CREDENTIAL}|^authorization)$"
_IS_SECRET = rf"(?:{CREDENTIAL}|{_WORD_START}(?:{_LAST_WORD})|^(?:(?:db|user|admin)[-_]?)?pass)[\d_]*$"
# Names that have an everyday sense too, each with the values that show it: `cookie="chocolate chip"`, `pwd="/srv/app"`.
_EVERYDAY = [
    (
        rf"^(?!.*(?:{CREDENTIAL})$).*(?:pin|cookie|token|.authorization)$",
        re.compile(r"[A-Za-z][a-z]{0,11}(?: [A-Za-z][a-z]{0,11})*").fullmatch,
    ),
    (r"^pwd$", re.compile(r"(?:~|/[a-z]+|/Users|[A-Z]:)(?:[/\\].*)?").fullmatch),
]
# Anywhere in the name, since leaving out one checksum too many costs nothing.
_IS_GUESSABLE = rf"passw|(?!pin)(?:{_GUESSABLE})|(?<![a-z])pin(?![a-z])|{_WORD_START}(?:pin|pass)$"


@lru_cache(4096)
def has(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, name, re.IGNORECASE))


def is_secret(name: str, value: object) -> bool:
    """For the members of what is kept for people to read: rows, stored traces and approved files."""
    if not isinstance(value, str):
        return has(_IS_SECRET, name) and not isinstance(value, bool)
    # A short token is a currency's name, and one that starts with a space is a piece of a model's text.
    if has(_IS_SECRET, name) or (has(r"token[\d_]*$", name) and len(value) >= SHORTEST_SECRET and value[0] != " "):
        return not any(has(names, name) and is_everyday(value) for names, is_everyday in _EVERYDAY)
    return False


def is_credential(name: str, value: str) -> bool:
    """For a fixture, which loses fewer: a replay gives its values to the agent.

    Committed fixtures refer to a request's secrets by number, so a new name here would break them.
    """
    return len(value) >= SHORTEST_SECRET and has(_IS_CREDENTIAL, name)


def is_guessable(name: str) -> bool:
    """Whether even a short checksum of the value would help to find it. That of a long key does not."""
    return has(_IS_GUESSABLE, name)
