"""Reads `.attestignore` files as git reads `.gitignore`: each rules its own folder, and the deeper one wins."""

import re
from collections.abc import Iterable
from os.path import isfile
from pathlib import Path

from attestd.files import checkout_root, read_text
from attestd.review.exclusions import MOST_LEVELS, Exclusions
from attestd.review.git import Repository
from attestd.review.inputs import normal_path
from attestd.review.sources import Reader, read_patterns

IGNORE_FILE = Path(".attestignore")


def repository_patterns(repository: Repository) -> list[str]:
    root = repository.root
    found = [path.parent for path in repository.trusted_files() if path.name == IGNORE_FILE.name]
    folders = [
        folder for folder in {*_way_to_here(root), *found} if repository.has_trusted(root / folder / IGNORE_FILE)
    ]
    return _patterns(root, folders, repository.trusted_text)


def patterns_on_disk(paths: Iterable[str]) -> list[str]:
    """Of the files in or above the working directory and the folders of `paths`."""
    root = checkout_root()
    ways = [parts[:-1][:MOST_LEVELS] for parts in (normal_path(path).split("/") for path in paths) if ".." not in parts]
    above = {Path(*way[:length]) for way in ways for length in range(len(way) + 1)}
    folders = [folder for folder in {*_way_to_here(root), *above} if isfile(root / folder / IGNORE_FILE)]
    # The paths may start at the working directory instead.
    own = read_patterns([IGNORE_FILE]) if Path.cwd() != root and isfile(IGNORE_FILE) else []
    return own + _patterns(root, folders, read_text)


def from_here_too(patterns: list[str], root: Path) -> list[str]:
    """Who types `data/keys` in a subfolder may mean either folder of that name, so both are excluded."""
    here = _way_to_here(root)[0]
    anchored = [pattern for pattern in patterns if _is_anchored(pattern) and not pattern.startswith("!")]
    return [from_root(pattern, here) for pattern in anchored if here.parts] + patterns


def _is_anchored(pattern: str) -> bool:
    return "/" in pattern.rstrip().rstrip("/")


def _way_to_here(root: Path) -> list[Path]:
    here = Path.cwd().relative_to(root) if Path.cwd().is_relative_to(root) else Path()
    return [here, *here.parents]


def _patterns(root: Path, folders: list[Path], read: Reader) -> list[str]:
    patterns = []
    for folder in sorted(folders):
        own = [from_root(pattern, folder) for pattern in read_patterns([root / folder / IGNORE_FILE], read)]
        try:
            Exclusions(own)
        except ValueError as error:
            raise ValueError(f"{folder / IGNORE_FILE}: {error}") from None
        patterns += own
    return patterns


def from_root(pattern: str, folder: Path) -> str:
    """A pattern of `folder`, as the root would write it."""
    if not folder.parts:
        return pattern
    sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if not body.strip("/ "):
        return pattern  # it names nothing
    below = body.removeprefix("/") if _is_anchored(body) else f"**/{body}"
    escaped = re.sub(r"[][*?\\]", r"\\\g<0>", folder.as_posix())
    return f"{sign}/{escaped}/{below}"
