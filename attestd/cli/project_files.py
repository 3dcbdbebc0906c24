"""Files that a command keeps up to date in a user's project. All are checked before the first is written."""

import os
import shutil
from pathlib import Path

from attestd.cli.command import CommandError, exit_with, print_json
from attestd.files import FileProblem, read_bytes, replacing
from attestd.wire.display import printable

# The files' names, by what happened to them.
Outcome = dict[str, list[str]]


class Plan:
    """Its methods raise CommandError."""

    def __init__(self, folder: Path, *more_outcomes: str) -> None:
        if folder.exists() and not folder.is_dir():
            raise CommandError(f"{folder}: is not a folder")
        self._folder = folder
        self._contents: dict[Path, bytes] = {}
        self.outcome: Outcome = {word: [] for word in ("created", "updated", "unchanged", *more_outcomes)}

    def present(self, name: str) -> bytes | None:
        """What the file holds now."""
        path = self._folder / name
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._folder)):
            raise CommandError(f"{path}: a link leads out of the project, so nothing was written")
        is_blocked = any(os.path.lexists(parent) and not parent.is_dir() for parent in path.parents)
        if is_blocked or (path.exists() and not path.is_file()):
            raise CommandError(f"{path}: something else is in its place, so nothing was written")
        with exit_with(1, FileProblem):
            return read_bytes(path) if path.exists() else None

    def add(self, name: str, content: bytes) -> None:
        old = self.present(name)
        self.outcome["created" if old is None else "unchanged" if old == content else "updated"].append(name)
        if old != content:
            self._contents[self._folder / name] = content

    def write(self) -> Outcome:
        for path, content in self._contents.items():
            with exit_with(1, FileProblem), replacing(path) as file:
                if path.exists():  # it may hold another server's keys
                    shutil.copymode(path, file.name)
                file.write(content)
        return self.outcome


def outcome_lines(outcome: Outcome) -> list[str]:
    advice = {"conflict": ": it has another `attest` entry; edit it, or use `attest mcp install --force`"}
    return [printable(f"{word} {name}{advice.get(word, '')}") for word, names in outcome.items() for name in names]


def print_outcome(folder: Path, outcome: Outcome, as_json: bool) -> None:
    if as_json:
        print_json({"dir": os.path.abspath(folder), **outcome})
    else:
        print("\n".join(outcome_lines(outcome)))
