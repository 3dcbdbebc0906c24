"""A test's name is reported without its secrets, and must still be known for the same test.

A mark in the name holds a hash of the whole name as it was. So a name matches its redacted forms, whichever secrets
each run knew, and names that differ only in a secret stay apart. The hash is also the key of that name in the store.
"""

import re
from collections.abc import Collection
from hashlib import blake2b

_MARK = re.compile(r"\[redacted-([0-9a-f]{20})\]")
_ANY_MARK = re.compile(r"\[redacted(?:-[0-9a-f]{20})?\]")


def hash_of(name: str) -> str:
    return blake2b(name.encode(errors="replace"), digest_size=10).hexdigest()


def identity_of(name: str) -> str:
    return mark[1] if (mark := _MARK.search(name)) else hash_of(name)


def marked(name: str, redacted: str) -> str:
    if redacted == name:
        return name
    return _MARK.sub("[redacted]", redacted).replace("[redacted]", f"[redacted-{identity_of(name)}]", 1)


def taken_out(name: str, shown: str) -> tuple[str, ...]:
    """The parts of a name that marks stand for in its shown form."""
    if identity_of(name) != identity_of(shown):
        return ()
    found = re.fullmatch("(.+?)".join(map(re.escape, _ANY_MARK.split(shown))), name, re.DOTALL)
    return found.groups() if found else ()


def respelt(names: Collection[str], others: Collection[str]) -> dict[str, str]:
    """Those of the `names` that are among the `others` only in another form, each with that form."""
    if not any("[redacted-" in name for side in (names, others) for name in side):
        return {}
    forms = {identity_of(name): name for name in others if name not in names}
    return {name: form for name in names if name not in others and (form := forms.get(identity_of(name)))}
