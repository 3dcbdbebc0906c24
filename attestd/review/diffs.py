"""Reads one file's unified diff. Line counts are not trusted, since reviewers' tools cut and reformat diffs."""

import re
from collections.abc import Iterator
from itertools import count

from msgspec import Struct

from attestd.once import once
from attestd.review.inputs import Side

_HUNK_START = re.compile(r"^(?=@@)", re.MULTILINE)
_STARTS = re.compile(r"@@+ -(\d{1,9})(?:,\d+)? \+(\d{1,9})").match
_HEADER = re.compile(
    r"(?:(?:diff |index |Index: |=====|--- |\+\+\+ |(?:old|new|deleted) (?:file )?mode |(?:dis)?similarity index "
    r"|(?:rename|copy) (?:from|to) |Binary files )[^\n]*\n?)*"
).match
_RENAMED_FROM = re.compile(r"^rename from (.+)", re.MULTILINE).search
_BINARY = re.compile(r"^Binary files ", re.MULTILINE).search
_NO_NEWLINE = "\\ No newline"
_ESCAPE = re.compile(rb'\\(?:[0-3][0-7]{2}|[abtnvfr"\\])')


class Hunk(Struct):
    text: str

    @property
    def first_line(self) -> int:
        """In the new file."""
        return int(starts[2]) if (starts := _STARTS(self.text)) else 1

    def lines(self) -> Iterator[tuple[str, str]]:
        """Each line's marker and content. A line without a marker counts as added: a model would read it."""
        lines = self.text.removesuffix("\n").split("\n")
        for line in lines[self.text.startswith("@@") :]:
            if (marker := line[:1] or " ") in "+- ":
                yield marker, line[1:]
            elif not line.startswith(_NO_NEWLINE):
                yield "+", line

    def side(self, markers: str) -> list[str]:
        return [content for marker, content in self.lines() if marker in markers]

    def numbered(self) -> Iterator[tuple[tuple[Side, int], int]]:
        """Each line's number in the new file and in the old, with its index here. Nothing, if the header has none."""
        if starts := _STARTS(self.text):
            old, new = count(int(starts[1])), count(int(starts[2]))
            for index, (marker, _) in enumerate(self.lines()):
                if marker != "-":
                    yield ("RIGHT", next(new)), index
                if marker != "+":
                    yield ("LEFT", next(old)), index


class Diff:
    def __init__(self, text: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        header = _HEADER(self.text)
        self.header = header[0] if header else ""

    @once
    def hunks(self) -> list[Hunk]:
        return [Hunk(text) for text in _HUNK_START.split(self.text[len(self.header) :]) if text]

    @once
    def changed_lines(self) -> int:
        return sum(len(hunk.side("+-")) for hunk in self.hunks)

    @property
    def is_new(self) -> bool:
        return "new file mode " in self.header or "--- /dev/null" in self.header

    @property
    def is_deleted(self) -> bool:
        return "deleted file mode " in self.header or "+++ /dev/null" in self.header

    @property
    def renamed_from(self) -> str | None:
        return unquoted(found[1]) if (found := _RENAMED_FROM(self.header)) else None

    @property
    def is_binary(self) -> bool:
        return bool(_BINARY(self.header))

    def side(self, markers: str) -> list[str]:
        return [line for hunk in self.hunks for line in hunk.side(markers)]

    def find(self, side: Side, number: int) -> tuple[int, int] | None:
        """The index of the hunk that shows this line of the file, and the line's index in that hunk."""
        return self._places.get((side, number))

    def at_position(self, position: int) -> tuple[Side, int] | None:
        """GitHub's older way to name a line: how far it stands below the first `@@`."""
        for hunk in self.hunks:
            rows = hunk.text.removesuffix("\n").split("\n")
            if 0 < position < len(rows) and not rows[position].startswith(_NO_NEWLINE):
                index = sum([not row.startswith(_NO_NEWLINE) for row in rows[1:position]])
                return next((line for line, at in hunk.numbered() if at == index), None)
            position -= len(rows)
        return None

    @once
    def _places(self) -> dict[tuple[Side, int], tuple[int, int]]:
        return {line: (number, index) for number, hunk in enumerate(self.hunks) for line, index in hunk.numbered()}


def unquoted(path: str) -> str:
    """git writes a name with unusual characters as a C string of its bytes."""
    if not path.startswith('"'):
        return path
    quoted = path[1:].removesuffix('"').encode(errors="replace")
    name = _ESCAPE.sub(lambda found: found[0].decode("unicode_escape").encode("latin-1"), quoted)
    return name.decode(errors="replace")
