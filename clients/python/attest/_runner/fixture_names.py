"""Where `watch(replay=True)` keeps its fixtures: `attest_fixtures/<test file>/<test>.attest.json`, beside the test."""

import re
from hashlib import sha256
from pathlib import Path

import pytest

FOLDER = "attest_fixtures"
SUFFIX = ".attest.json"
# A whole path has to fit in Windows's 260 characters.
_LONGEST_STEM, _LONGEST_LABEL, _LONGEST_FAULT = 80, 24, 40


def folder_of(test_file: Path) -> Path:
    return test_file.parent / FOLDER / test_file.stem


def fixtures_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"*{SUFFIX}"))


def _slug(text: str, longest: int) -> str:
    """A hash keeps texts apart that differ only in what a file's name cannot hold, or in case."""
    if len(text) <= longest and re.fullmatch(r"[a-z0-9][a-z0-9_]*", text):
        return text
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", text)).lstrip("_-")[: longest - 7].rstrip("-")
    return f"{words or 'x'}-{sha256(text.encode(errors='backslashreplace')).hexdigest()[:6]}"


def stem_of(item: pytest.Item) -> str:
    names = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return _slug("::".join([*names, item.name]), _LONGEST_STEM)


def shared_stem(fixture_name: str, param_index: int) -> str:
    """For a watch in a pytest fixture that several tests share, since any of them may come first."""
    return _slug(f"fixture_{fixture_name}" + (f"_{param_index}" if param_index else ""), _LONGEST_STEM)


def file_name(stem: str, label: str | None, number: int, trial: int, fault: str = "") -> str:
    """A run with a fault is named for that, since it says other things to its model than the trial of its number."""
    name = f"{stem}.{_slug(label, _LONGEST_LABEL)}" if label else stem
    run = f"--fault-{_slug(fault, _LONGEST_FAULT)}" if fault else f"--trial{trial}" * (trial > 1)
    return name + f"--{number}" * (number > 1) + run + SUFFIX


def parts_of(path: Path) -> tuple[str, bool]:
    """The stem of a fixture's file, and whether it is of a later trial or a run with a fault."""
    name = path.name.removesuffix(SUFFIX)
    return re.split(r"\.|--", name)[0], bool(re.search(r"--trial\d+$|--fault-", name))
