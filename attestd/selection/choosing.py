"""Chooses test files from the paths that changed.

A path narrows the run only if the files that read it are known: by where it is kept, or because they name it and are
all tests. Anything else may be read by the agent, and selects everything.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import DecodeError, Struct, field
from msgspec.json import decode

Kind = Literal["fixture", "approved", "cases", "ignored", "all", "test", "unknown"]

_TESTS = ("test_*.py", "*_test.py", "*.test.ts", "*.test.tsx", "*.test.js", "*.test.mjs")
_PACKAGING = (
    *("uv.lock", "poetry.lock", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
    *("pyproject.toml", "package.json", "requirements*.txt"),
)
_SETTINGS = re.compile(r"(.*\.)?world\.yaml|attest(\..*)?\.(ya?ml|json|toml)|attest")
_SOURCES = (".py", ".ts", ".tsx", ".js", ".mjs", ".cjs", ".mts", ".cts", ".jsx")
_CONFIGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_CASE_FILES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".yaml", ".yml")
_USES_CASES = re.compile(r"\b(attest_)?cases\s*[(<]")
_FOR_PEOPLE = re.compile(r"(readme|changelog|changes|contributing|license|code_of_conduct|security)([._-]\w+)?\.md")
_FIXTURE_SUFFIX = ".attest.json"
# Each holds a folder for each test file beside it.
_BESIDE_TESTS: dict[str, Kind] = {"attest_fixtures": "fixture", "attest_approved": "approved"}
_QUOTE = "[\"'`]"


class Reason(Struct):
    path: str
    kind: Kind = field(name="class")


class Selection(Struct):
    mode: Literal["subset", "all"]
    tests: list[str]
    reasons: list[Reason]


class _Named(Struct):
    name: str


def select(root: Path, folder: str, changed: Iterable[str], files: Iterable[str]) -> Selection:
    """Paths are from `root`, the top of the repository. `folder` is the project's place in it."""
    project, reasons, tests, is_all = _Project(root, files), [], set[PurePosixPath](), False
    for path in map(PurePosixPath, sorted(changed)):
        kind, readers = project.readers_of(path)
        inside = {test.relative_to(folder) for test in readers or () if test.is_relative_to(folder)}
        if path.is_relative_to(folder) or inside or kind in ("all", "unknown"):
            reasons.append(Reason(str(path.relative_to(folder) if path.is_relative_to(folder) else path), kind))
            is_all |= readers is None
            tests |= inside
    return Selection("all", [], reasons) if is_all else Selection("subset", sorted(map(str, tests)), reasons)


def _matches(path: PurePosixPath, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path.name, pattern) for pattern in patterns)


def _is_test(path: PurePosixPath) -> bool:
    return _matches(path, _TESTS)


class _Project:
    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self._root = root
        self._files = [PurePosixPath(name) for name in files if name.endswith(_SOURCES + _CONFIGS)]
        self._tests = {path for path in self._files if _is_test(path) and (root / path).is_file()}
        self._importers: dict[PurePosixPath, set[PurePosixPath]] = {}

    def readers_of(self, path: PurePosixPath) -> tuple[Kind, set[PurePosixPath] | None]:
        """The test files that the path can affect. None if any may be."""
        if (kind := _BESIDE_TESTS.get(path.parent.parent.name)) and path.name.endswith((_FIXTURE_SUFFIX, ".yaml")):
            home, stem = path.parents[2], path.parent.name
            owners = {each for each in self._texts if each.stem == stem and each.parent == home}
            return kind, self._tests_of(owners | self._naming(path.name))
        if path.name.endswith(_FIXTURE_SUFFIX):
            return "fixture", self._tests_of(self._naming_fixture(path))
        if path.suffix.lower() == ".md":
            return ("ignored", set()) if self._is_for_people(path) else ("unknown", None)
        if _matches(path, _PACKAGING) or _SETTINGS.fullmatch(path.name):
            return "all", None
        if _is_test(path) or path.name == "conftest.py":
            return "test", self._tests_of({path})
        if path.suffix.lower() in _CASE_FILES:
            naming = self._naming(path.name)
            if any(_USES_CASES.search(self._texts[each]) for each in naming):
                return "cases", self._tests_of(naming)
        return "unknown", None

    @cached_property
    def _texts(self) -> dict[PurePosixPath, str]:
        """The code, and the settings that may name a file for it."""
        texts = {}
        for path in self._files:
            is_ours = path.name.endswith(_FIXTURE_SUFFIX) or path.parent.parent.name in _BESIDE_TESTS
            if not (is_ours or _matches(path, _PACKAGING) or ".github" in path.parts):
                with suppress(OSError):
                    texts[path] = (self._root / path).read_text("utf-8", "replace")
        return texts

    def _naming(self, text: str, before: str = r"(?<![\w-])", after: str = r"(?!\w)") -> set[PurePosixPath]:
        holding = {path: source for path, source in self._texts.items() if text in source}
        return {path for path, source in holding.items() if re.search(before + re.escape(text) + after, source)}

    def _naming_fixture(self, path: PurePosixPath) -> set[PurePosixPath]:
        try:
            name = decode((self._root / path).read_bytes(), type=_Named).name
        except (OSError, DecodeError, UnicodeError, RecursionError):
            return set()
        if not name:
            return set()
        naming = (
            self._naming(name, f"({_QUOTE})", r"\1") | self._naming(name + _FIXTURE_SUFFIX) | self._naming(path.name)
        )
        return {each for each in naming if each.suffix in _SOURCES}

    def _is_for_people(self, path: PurePosixPath) -> bool:
        """Markdown is often a prompt, which code may find by its folder alone."""
        if _FOR_PEOPLE.fullmatch(path.name.lower()):
            folders = path.parent.parts[-1:]
        elif path.parts[0] in ("docs", "doc", ".github") and "prompt" not in str(path).lower():
            folders = path.parent.parts
        else:
            return False
        edge = "[\"'`/]"
        in_code = (each for name in folders for each in self._naming(name, f"{_QUOTE}(?:[^\\s:]*/)?", edge))
        return not (self._naming(path.name) or any(each.suffix in _SOURCES for each in in_code))

    def _tests_of(self, readers: set[PurePosixPath]) -> set[PurePosixPath] | None:
        """With the tests that import them. None if there is no reader, or one is not part of the tests."""
        seen, waiting, tests = set(readers), list(readers), set()
        while waiting:
            if (reader := waiting.pop()).name == "conftest.py":
                tests |= {test for test in self._tests if test.is_relative_to(reader.parent)}
                continue
            if not _is_test(reader):
                return None
            tests |= {reader} & self._tests
            waiting += (importers := self._importing(reader) - seen)
            seen |= importers
        return tests if readers else None

    def _importing(self, test: PurePosixPath) -> set[PurePosixPath]:
        if test not in self._importers:
            # An import's names may follow in brackets, over several lines.
            naming = self._naming(test.stem, r"\b(?:from|import|require)\b(?:[^\n]*|[^\n(]*\([^()]*)\b")
            self._importers[test] = {
                each for each in naming if (each.suffix == ".py") == (test.suffix == ".py") and each.suffix in _SOURCES
            }
        return self._importers[test]
