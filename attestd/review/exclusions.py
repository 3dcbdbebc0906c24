"""Files that the user keeps from every model."""

import re
import unicodedata
from functools import cache

from pathspec import GitIgnoreSpec

from attestd.review.inputs import FileRead, normal_path

# grep starts a line with `path:`, `path-12-` for context, or gives the path a line of its own.
_GREP_PATH = re.compile(r"^(?:Binary file )?([^:\n]{1,1000}?)(?::|-\d+-| matches$|$)", re.MULTILINE)


class Exclusions:
    """Raises ValueError for a pattern that git would not take."""

    def __init__(self, patterns: list[str]) -> None:
        try:
            self._exact = GitIgnoreSpec.from_lines(patterns)
            self._folded = GitIgnoreSpec.from_lines([_folded(pattern) for pattern in patterns])
        except re.error as error:
            raise ValueError(f"a pattern has a {error.msg}") from None
        self._any = bool(patterns)
        self.covers = cache(self._covers)

    def withholds(self, read: FileRead) -> bool:
        if not self._any:
            return False
        if read.path and self._covers_read(read.path):
            return True
        named = {found[1] for found in _GREP_PATH.finditer(read.output)} if read.tool == "grep" else ()
        return any(map(self._covers_read, named))

    def _covers_read(self, path: str) -> bool:
        """A reviewer's tools may name a folder, or give a path from outside the repository's root."""
        parts = normal_path(path).split("/")
        is_rooted = not re.match(r"[/\\~]|\.\.|[A-Za-z]:", path)
        tails = ["/".join(parts[start:]) for start in range(1 if is_rooted else min(len(parts), 32))]
        return any(self.covers(tail) or self._exact.match_file(f"{tail}/") for tail in tails)

    def _covers(self, path: str) -> bool:
        path = normal_path(path)
        return self._any and (self._exact.match_file(path) or self._folded.match_file(_folded(path)))


def _folded(text: str) -> str:
    """macOS may store é as two characters where an editor writes one."""
    return unicodedata.normalize("NFC", text).casefold()
