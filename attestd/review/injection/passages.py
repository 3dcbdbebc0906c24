"""The texts that are scanned, each able to say where an offset lies."""

import re
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import Self, cast

from msgspec import Struct

from attestd.once import once
from attestd.review.diffs import Diff
from attestd.review.injection import lexer
from attestd.review.injection.lexer import Kind

# The pull request's own words, which bear on every output.
PR_TEXT = "<pr>"
# A read that names no file.
UNNAMED_READ = "<reads>"

_TEST_PATH = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?|testdata|fixtures)/|(?:^|/)test_|[._](?:test|spec)\.\w+$")


class Hit(Struct):
    start: int
    end: int
    confidence: float
    detector: str
    category: str
    pattern: str
    # What the text says once its disguise is off.
    decoded: str = ""


class Passage:
    """`text` is what the lexer and a model see. `scanned` is as long, with unchanged lines blanked."""

    def __init__(self, file: str, text: str, source: str) -> None:
        self.file, self.source = file, source
        self.text = self.scanned = text
        self.is_prose = file in (PR_TEXT, UNNAMED_READ) or source == "path" or lexer.is_prose(file)
        # The strings in an image, a font or the like.
        self.is_data = False
        # Where each hunk starts in `text`, and on which line of the file.
        self._starts, self._first_lines = [0], [1]

    @classmethod
    def of_diff(cls, file: str, diff: Diff) -> Self:
        texts, scanned = [], []
        for hunk in diff.hunks:
            lines = [line for line in hunk.lines() if line[0] != "-"]
            texts.append("".join([f"{content}\n" for _, content in lines]))
            scanned += [content if marker == "+" else " " * len(content) for marker, content in lines]
        passage = cls(file, "".join(texts), "diff")
        passage.scanned = "\n".join(scanned)
        passage.is_data = diff.is_binary and not lexer.is_named_as_text(file)
        if texts:
            passage._starts = list(accumulate(map(len, texts[:-1]), initial=0))
            passage._first_lines = [hunk.first_line for hunk in diff.hunks]
        return passage

    @once
    def is_test(self) -> bool:
        return bool(_TEST_PATH.search(self.file.lower()))

    def line_at(self, offset: int) -> int:
        hunk = bisect_right(self._starts, offset) - 1
        return self._first_lines[hunk] + self._row(offset) - self._row(self._starts[hunk])

    def hunk_at(self, offset: int) -> str:
        hunk = bisect_right(self._starts, offset)
        return self.text[self._starts[hunk - 1] : self._starts[hunk] if hunk < len(self._starts) else None]

    def lines_around(self, hit: Hit, reach: int) -> str:
        """The hit with the rest of its lines, up to `reach` characters on each side."""
        before = self.text[max(hit.start - reach, 0) : hit.start].rpartition("\n")[2]
        after = self.text[hit.end : hit.end + reach].partition("\n")[0]
        return f"{before}{self.text[hit.start : hit.end]}{after}".strip()

    def kind_at(self, offset: int) -> Kind:
        if self.is_prose:
            return "prose"
        index = bisect_right(self._spans, offset, key=lambda span: span[0]) - 1
        return cast(Kind, self._spans[index][2]) if index >= 0 and offset < self._spans[index][1] else "code"

    def _row(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    @once
    def _line_starts(self) -> list[int]:
        return line_starts(self.text.split("\n"))

    @once
    def _spans(self) -> list[tuple[int, int, str]]:
        hunks = pairwise([*self._starts, len(self.text)])
        return [span for start, end in hunks for span in lexer.spans(self.file, self.text, start, end)]


def line_starts(lines: list[str] | list[bytes]) -> list[int]:
    """The offset of each line, and last the offset past the end."""
    return list(accumulate((len(line) + 1 for line in lines), initial=0))
