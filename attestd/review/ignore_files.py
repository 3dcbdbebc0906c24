"""Finds the `.attestignore` files that apply, wherever in a repository the command runs."""

import re
from pathlib import Path

from attestd.review.git import Repository
from attestd.review.sources import read_patterns

IGNORE_FILE = Path(".attestignore")


def nearby_files() -> list[Path]:
    """Those of the repository's root, if there is one, and of the working directory."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return [path for path in [root / IGNORE_FILE] * (root != here) + [IGNORE_FILE] if path.is_file()]


def repository_patterns(repository: Repository) -> list[str]:
    """As git reads .gitignore files: each rules its own folder, and the deeper one wins."""
    here = Path.cwd().relative_to(repository.root) if Path.cwd().is_relative_to(repository.root) else Path()
    tracked = [path.parent for path in repository.base_files() if path.name == IGNORE_FILE.name]
    patterns = []
    for folder in sorted({here, *here.parents, *tracked}):
        if repository.has_trusted(path := repository.root / folder / IGNORE_FILE):
            patterns += [from_root(pattern, folder) for pattern in read_patterns([path], repository.trusted_text)]
    return patterns


def from_root(pattern: str, folder: Path) -> str:
    """A pattern of `folder`, as the root would write it."""
    if not folder.parts:
        return pattern
    sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if not body.strip("/ "):
        return pattern  # it names nothing
    below = body.removeprefix("/") if "/" in body.rstrip().rstrip("/") else f"**/{body}"
    escaped = re.sub(r"[][*?\\]", r"\\\g<0>", folder.as_posix())
    return f"{sign}/{escaped}/{below}"
