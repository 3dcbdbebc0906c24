"""Every variable. A field's description may end in "Default: ...", where its own default does not say what happens."""

from collections.abc import Iterator
from pathlib import Path

from attestd.client_settings import CLIENT_VARIABLES
from attestd.settings import GATHERED, VENDORS, Settings
from attestd.wire.variables import SESSION_VARIABLES
from protocol.reference.source import described, field_text, table

_HEADS = "Variable", "Default", "Meaning"


def _default(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", False: "off", True: "on"}[value]
    return f"`{value.as_posix() if isinstance(value, Path) else value}`"


def engine(first: str, next_part: str = "") -> Iterator[str]:
    """The fields from this one up to the first of the next part."""
    names = [name for name in Settings.model_fields if name not in GATHERED]
    rows = []
    for name in names[names.index(first) : names.index(next_part) if next_part else None]:
        meaning, _, default = field_text(Settings, name).partition(" Default: ")
        default = default.removesuffix(".") or _default(Settings.model_fields[name].default)
        rows.append([f"`ATTEST_{name.upper()}`", default, meaning])
    yield table(_HEADS, rows)


def clients() -> Iterator[str]:
    yield table(
        _HEADS, [[f"`{name}`", it.default, described(it.meaning, name)] for name, it in CLIENT_VARIABLES.items()]
    )


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def vendors() -> Iterator[str]:
    rows = [
        [f"`{name}`", *map(_listed, (it.key_variables, (it.url_variable,), (*it.header_variables,)))]
        for name, it in VENDORS.items()
        if it.key_variables
    ]
    yield table(["Provider", "Key (the first that is set)", "Address", "Headers"], rows)


def session() -> Iterator[str]:
    yield _listed(SESSION_VARIABLES) + "."
