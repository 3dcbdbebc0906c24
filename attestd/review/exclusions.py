"""Files that the user keeps from every model."""

import re
import unicodedata
from functools import cache

from attestd.review.diffs import unquoted
from attestd.review.globs import Glob, matcher, read_glob
from attestd.review.inputs import FileRead, normal_path
from attestd.review.requests import MAX_PATTERNS
from attestd.wire.values import scalars

# grep starts a line with `path:`, `path-12-` for context, or gives the path a line of its own.
# The path may be quoted, and follow a drive or a revision.
_GREP_LINE = re.compile(r"^(?:Binary file )?([^:\n]{1,1000}?)(?::([^:\n]{1,1000}):|:| matches$|\r?$)", re.MULTILINE)
_BEFORE_CONTEXT = re.compile(r"(.+?)-\d+-").match
_NAMES_A_PATH = re.compile("(?i)path|file|dir|folder").search
# A path is its author's to choose, and each of its levels costs a search.
MOST_LEVELS = 32


class Exclusions:
    """Raises ValueError for a pattern that git would not take."""

    def __init__(self, patterns: list[str]) -> None:
        if len(patterns) > MAX_PATTERNS:
            raise ValueError(f"there are {len(patterns)} patterns to exclude, and at most {MAX_PATTERNS} can be used")
        globs = [glob for pattern in patterns if (glob := read_glob(_composed(pattern)))]
        # Excluded in either reading, since the file system may ignore case.
        self._rules = [_Rules(globs, ignore_case=either) for either in (False, True) if globs]
        self.covers = cache(self._covers)

    def withholds(self, read: FileRead) -> bool:
        if not self._rules:
            return False
        # Tools name their path in many ways: `file_path`, `target_file`, `paths`.
        given = [value for key, value in read.arguments.items() if _NAMES_A_PATH(key)]
        paths = {path for path in scalars(given, keys=False) if isinstance(path, str)}
        named = _files_in_grep(read.output) if read.tool == "grep" else set()
        below = {f"{read.path}/{name}" for name in named if read.path}
        return any(map(self._covers_read, paths | named | below))

    def _covers_read(self, path: str) -> bool:
        """A reviewer's tools may name a folder, or give a path from outside the repository's root."""
        parts = normal_path(path).split("/")
        is_rooted = not re.match(r"[/\\~]|\.\.|[A-Za-z]:", path)
        tails = ["/".join(parts[start:]) for start in range(1 if is_rooted else min(len(parts), MOST_LEVELS))]
        return any(self.covers(tail) or self.covers(tail, as_folder=True) for tail in tails)

    def _covers(self, path: str, as_folder: bool = False) -> bool:
        path = _composed(normal_path(path)) + "/" * as_folder
        return any(rules.exclude(path) for rules in self._rules)


class _Rules:
    """A folder's path ends in a slash."""

    def __init__(self, globs: list[Glob], ignore_case: bool) -> None:
        self._globs = globs
        # `a/**` counts for the folder `a` too, whose listing would show all that is excluded.
        anywhere = [
            f"{glob.regex}/.*" if glob.only_folders else f"{glob.regex.replace('/.+', '/.*')}(?:/.*)?"
            for glob in globs
            if not glob.is_negated
        ]
        self._at_any_level = matcher(anywhere, ignore_case=ignore_case)
        # Only an exception makes the order of the lines matter.
        exactly = (glob.regex + ("/" if glob.only_folders else "/?") for glob in globs)
        self._last = matcher(exactly, ignore_case=ignore_case) if any(glob.is_negated for glob in globs) else None

    def exclude(self, path: str) -> bool:
        if self._at_any_level(path) is None:
            return False
        if self._last is None or path.count("/") > MOST_LEVELS:
            return True
        # As in git, the last line that matches a level decides it, and nothing comes back from an excluded folder.
        levels = [*(path[: slash.end()] for slash in re.finditer("/", path)), path]
        return any(last is not None and not self._globs[last].is_negated for last in map(self._last, levels))


def _files_in_grep(output: str) -> set[str]:
    """Every reading of where a line's path ends."""
    names = {name for found in _GREP_LINE.findall(output) for name in found if name and not name.isdigit()}
    names |= {found[1] for name in names if (found := _BEFORE_CONTEXT(name))}
    return {*map(unquoted, names)}


def _composed(text: str) -> str:
    """macOS may store é as two characters where an editor writes one."""
    return unicodedata.normalize("NFC", text)
