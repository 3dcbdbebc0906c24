"""The cases of a CSV, JSONL, JSON or YAML file. A case's id never depends on its place in the file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct

from attestd.documents import MAX_YAML_BYTES, load_json, parse_document
from attestd.files import FileProblem
from attestd.runs.case_table import read_table
from attestd.wire.display import did_you_mean, excerpt, listing
from attestd.wire.limits import MIB

# In base64, it still fits in one request.
MAX_FILE_BYTES = 10 * MIB
_LONGEST_ID, _LONGEST_SLUG = 200, 32
_CANONICAL = json.JSONEncoder(sort_keys=True, allow_nan=False, ensure_ascii=False)


class CaseFile(Struct, omit_defaults=True):
    # Its ending gives the format.
    name: str
    data: bytes
    # The column that names the cases. By default `id`, if there is one.
    id: str | None = None
    # By default UTF-8 or UTF-16.
    encoding: str | None = None


class Case(Struct):
    id: str
    values: dict[str, Any]


class Cases(Struct):
    cases: list[Case]


def read_cases(file: CaseFile) -> Cases:
    """Raises FileProblem, also if there are no cases: a test that never runs must not look like one that passed."""
    rows = list(_rows(file))
    if not rows:
        raise FileProblem(f"{file.name}: has no cases")
    for place, row in rows:
        if not (isinstance(row, dict) and row and all(isinstance(name, str) for name in row)):
            raise FileProblem(f'{place}: a case must have named values, as in {{"question": "Where is it?"}}')
    columns = list(dict.fromkeys(name for _, row in rows for name in row))
    column = file.id or ("id" if "id" in columns else next((name for name in columns if name.lower() == "id"), None))
    if column and column not in columns:
        hint = did_you_mean(column, columns) or f"; it has {excerpt(listing(columns))}"
        raise FileProblem(f"{file.name}: has no column '{excerpt(column)}'{hint}")
    cases: list[Case] = []
    places: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for place, row in rows:
        content = _content(row, place)
        if column:
            name = _given_id(row.get(column), column, place)
            if name in places:
                raise FileProblem(f"{place}: the id '{excerpt(name)}' is also that of {places[name]}")
            places[name] = place
        else:
            copies[name := _derived_id(row, content)] += 1
            name += f"-{copies[name]}" * (copies[name] > 1)
        cases.append(Case(name, row))
    return Cases(cases)


def _rows(file: CaseFile) -> Iterator[tuple[str, Any]]:
    """Each row, after its place in words."""
    name, suffix = file.name, Path(file.name).suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        yield from ((f"{name}:{line}", row) for line, row in read_table(_text(file), name))
    elif suffix in (".jsonl", ".ndjson"):
        for number, line in enumerate(_text(file).split("\n"), 1):
            if line.strip():
                yield f"{name}:{number}", load_json(line, name, number)
    elif suffix in (".yaml", ".yml", ".json"):
        if suffix != ".json" and len(file.data) > MAX_YAML_BYTES:
            raise FileProblem(f"{name}: is over the limit of {MAX_YAML_BYTES // MIB} MiB for YAML; use JSONL")
        rows = parse_document(_text(file), Path(name)).value
        if isinstance(rows, dict) and list(rows) == ["cases"]:
            rows = rows["cases"]
        if not isinstance(rows, list | None):
            raise FileProblem(f"{name}: must be a list of cases")
        yield from ((f"{name}: case {number}", row) for number, row in enumerate(rows or (), 1))
    else:
        raise FileProblem(f"{name}: a file of cases must end in .csv, .tsv, .jsonl, .json or .yaml")


def _text(file: CaseFile) -> str:
    if len(file.data) > MAX_FILE_BYTES:
        raise FileProblem(f"{file.name}: is over the limit of {MAX_FILE_BYTES // MIB} MiB")
    try:
        text = file.data.decode(file.encoding or json.detect_encoding(file.data))
    except LookupError:
        raise FileProblem(f"{file.name}: '{excerpt(file.encoding or '')}' is no known encoding") from None
    except UnicodeError:
        raise FileProblem(
            f'{file.name}: is not {file.encoding or "UTF-8"} text; save it as UTF-8 ("CSV UTF-8" in Excel), or set the '
            'option `encoding`, such as "cp1252" for Excel in western Europe and the Americas'
        ) from None
    return re.sub(r"\r+\n?", "\n", text.removeprefix("\ufeff"))


def _content(row: dict[str, Any], place: str) -> bytes:
    """The same whatever the order of the columns, and with or without empty ones."""
    try:
        filled = {name: value for name, value in row.items() if value not in ("", None)}
        return _CANONICAL.encode(filled).encode()
    except (TypeError, ValueError) as error:
        raise FileProblem(f"{place}: holds a value that JSON cannot: {error}") from None


def _given_id(value: object, column: str, place: str) -> str:
    name = " ".join(str(value).split()) if type(value) in (str, int) else ""
    if not 0 < len(name) <= _LONGEST_ID:
        raise FileProblem(
            f"{place}: '{excerpt(column)}' names the case, so it must be a whole number or a text of 1 to "
            f"{_LONGEST_ID} characters, not {excerpt(repr(value))}"
        )
    return name


def _derived_id(row: dict[str, Any], content: bytes) -> str:
    """The first words of the row's longest text, and a hash of the row."""
    longest = max((value for value in row.values() if isinstance(value, str)), key=lambda it: (len(it), it), default="")
    words = "-".join(re.findall(r"[a-z0-9]+", longest[:200].lower()))[:_LONGEST_SLUG].rstrip("-")
    return f"{words or 'case'}-{sha256(content).hexdigest()[:8]}"
