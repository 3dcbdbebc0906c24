"""Files that the user keeps from every model."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from pathspec import GitIgnoreSpec

from attestd.review.inputs import FileRead, normal_path
from attestd.review.requests import MAX_PATTERNS

# grep starts a line with `path:`, `path-12-` for context, or gives the path a line of its own.
_GREP_PATH = re.compile(r"^(?:Binary file )?([^:\n]{1,1000}?)(?::|-\d+-| matches$|$)", re.MULTILINE)
# A path is its author's to choose, and each of its levels costs a search.
MOST_LEVELS = 32


class Exclusions:
    """Raises ValueError for a pattern that git would not take."""

    def __init__(self, patterns: list[str]) -> None:
        if len(patterns) > MAX_PATTERNS:
            raise ValueError(f"there are {len(patterns)} patterns to exclude, and at most {MAX_PATTERNS} can be used")
        self._matches = _matcher(patterns)
        self._any = bool(patterns)
        self._matches_folder = None
        if any(pattern.startswith("!") for pattern in patterns):
            # pathspec lets `a/**` match the folder itself, which git does not.
            self._matches_folder = _matcher([f"{each}/*" if each.endswith("/**") else each for each in patterns])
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
        tails = ["/".join(parts[start:]) for start in range(1 if is_rooted else min(len(parts), MOST_LEVELS))]
        return any(self.covers(tail) or self._matches(f"{tail}/") for tail in tails)

    def _covers(self, path: str) -> bool:
        path = normal_path(path)
        if self._matches_folder:  # as in git, `!` cannot bring back a file whose folder is excluded
            parts = path.split("/", MOST_LEVELS)
            if any(self._matches_folder("/".join(parts[:end]) + "/") for end in range(1, len(parts))):
                return True
        return self._any and self._matches(path)


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    try:
        exact, folded = GitIgnoreSpec.from_lines(patterns), GitIgnoreSpec.from_lines(map(_folded, patterns))
    except re.error as error:
        raise ValueError(f"a pattern has a {error.msg}") from None
    return lambda path: exact.match_file(path) or folded.match_file(_folded(path))


def _folded(text: str) -> str:
    """macOS may store é as two characters where an editor writes one."""
    return unicodedata.normalize("NFC", text).casefold()
