"""Rules and exclusions from files. For clients and the command line: the engine opens no path that it is sent."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from attestd.files import read_text
from attestd.review.rules import ReviewGuidelines, parse_guidelines

MAX_FILE_CHARACTERS = 1_000_000
# Rules may be given as text or by a file's name. A mistyped name must be an error, and not become the only rule.
LOOKS_LIKE_A_PATH = re.compile(r"(?i)^(?:\S+|(?![-*+#] )[^\n]*\.(?:md|markdown|txt|rst))$")

FilePath = str | os.PathLike[str]
Reader = Callable[[Path], str]


def read_guidelines(paths: Iterable[FilePath], read: Reader = read_text) -> ReviewGuidelines:
    return parse_guidelines((os.fspath(path), _bounded(Path(path), read)) for path in paths)


def read_patterns(paths: Iterable[FilePath], read: Reader = read_text) -> list[str]:
    lines = [line for path in paths for line in _bounded(Path(path), read).splitlines()]
    return [line for line in lines if line.strip() and not line.startswith("#")]


def _bounded(path: Path, read: Reader) -> str:
    if len(text := read(path)) > MAX_FILE_CHARACTERS:
        raise ValueError(f"{path}: is over {MAX_FILE_CHARACTERS:,} characters")
    return text
