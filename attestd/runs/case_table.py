"""A CSV file as a spreadsheet saves it: any usual separator, a title above the header, and empty rows and columns.

Each separator is tried, and the one that gives the most rows as wide as their header wins. Cells stay text, since
only the test knows whether 007 or 1,5 is a number.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from attestd.files import FileProblem
from attestd.wire.display import excerpt

SEPARATORS = ",;\t|"
# Found in no text, so that each row is one cell.
_NO_SEPARATOR = "\x1f"
# Excel reads this first line as the name of the separator.
_DECLARED = re.compile(r'"?sep=(.)"?[^\w\n]*(?=\n)', re.IGNORECASE)
_ROWS_SAMPLED = 50


class _Row(NamedTuple):
    line: int
    cells: list[str]
    # How many cells are not blank.
    filled: int


def read_table(text: str, source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, with its line."""
    separator, text = declared_separator(text)
    separator = separator or max((_NO_SEPARATOR, *SEPARATORS), key=lambda each: _fit(text, each, source))
    rows = list(split_rows(text, separator, source))
    if not (table := _from_header(rows)):
        return
    # A file that was typed may have a space after each separator. In any other, such a space is part of the cell.
    if table[0].filled > 1 and all(cell.startswith(" ") for cell in table[0].cells[1:]):
        table = _from_header(list(split_rows(text, separator, source, skip_spaces=True)))
    header, *body = table
    names = [cell.strip() for cell in header.cells]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise FileProblem(f"{source}:{header.line}: two columns are named '{excerpt(repeated[0])}'")
    columns = {name: index for index, name in enumerate(names) if name}
    for line, cells, _ in body:
        if len(cells) == 1 < len(columns):
            raise FileProblem(
                f"{source}:{line}: '{excerpt(cells[0])}' is no row of the table, as it has no {separator!r}"
            )
        for index, cell in enumerate(cells):
            if cell.strip() and not (index < len(names) and names[index]):
                raise FileProblem(
                    f"{source}:{line}: '{excerpt(cell)}' is in column {index + 1}, which has no name in line "
                    f"{header.line}; name the column, or put quotes around a cell that holds {separator!r}"
                )
        if cells != header.cells:  # joined exports repeat it
            yield line, {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}


def declared_separator(text: str) -> tuple[str | None, str]:
    """With the rest of the text."""
    found = _DECLARED.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)


def split_rows(text: str, separator: str, source: str, skip_spaces: bool = False) -> Iterator[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=skip_spaces)
    line = 1
    try:
        for cells in reader:
            yield _Row(line, cells, sum([bool(cell.strip()) for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileProblem(
            f"{source}:{line}: invalid CSV: {error}; close each quoted cell, and double the quotes inside it"
        ) from None


def _from_header(rows: list[_Row]) -> list[_Row]:
    """The header and the rows under it, without the empty ones."""
    sample = rows[:_ROWS_SAMPLED]
    start = next((index for index, row in enumerate(sample) if row.filled > 1), 0)
    # Notes such as "Exported:,May 3" are narrower than the table, and an empty row sets them apart.
    gap = next((index for index in range(start, len(sample)) if not sample[index].filled), len(sample))
    below = next((row for row in sample[gap:] if row.filled), None)
    if below and all(row.filled < below.filled for row in sample[start:gap]):
        start = gap
    return [row for row in rows[start:] if row.filled]


def _fit(text: str, separator: str, source: str) -> tuple[int, int]:
    """How many of the first rows are as wide as the header, and that width."""
    rows: list[_Row] = []
    with suppress(FileProblem):
        rows.extend(islice(split_rows(text, separator, source), _ROWS_SAMPLED))
    if not (table := _from_header(rows)) or (width := len(table[0].cells)) == 1:
        return 0, 1
    even = sum([len(row.cells) == width for row in table])
    # A single column, some of whose cells hold this character, is no table with a title.
    has_title = any(row.filled and len(row.cells) == 1 for row in rows if row.line < table[0].line)
    return (0, 0) if has_title and even <= max(1, len(table) * 3 // 4) else (even, width)
