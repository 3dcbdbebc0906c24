"""Narrows a baseline to what a run of a selection should have evaluated."""

import re
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from attestd.files import read_bytes
from attestd.gate.baseline import Baseline
from attestd.gate.json_input import parse_json
from attestd.selection.choosing import Selection
from attestd.wire.report import Report

# The start of a pytest or Vitest id.
_FILE = re.compile(r"(.+?\.\w+)(?:::| > )")


def read_selection(path: Path) -> Selection:
    return parse_json(read_bytes(path), Selection, path, "selection")


def narrowed(baseline: Baseline, selection: Selection, report: Report) -> Baseline:
    """Leaves out the test files that were not selected, changed or run. A deleted file counts as changed.

    Paths are matched by their ends, since the runner's root may not be the folder of the selection.
    """
    if selection.mode == "all":
        return baseline
    paths = [*selection.tests, *(reason.path for reason in selection.reasons)]
    ran = {_file_of(test.test_id) for test in report.tests}
    by_name: dict[str, list[PurePosixPath]] = {}
    for path in map(PurePosixPath, paths):
        by_name.setdefault(path.name, []).append(path)

    def is_due(file: str | None) -> bool:
        if file is None or file in ran:
            return True
        own = tuple(part for part in PurePosixPath(file).parts if part != "..")
        return any(path.parts[-len(own) :] == own[-len(path.parts) :] for path in by_name.get(own[-1], ()))

    files = [_file_of(entry.scope_id) for entry in baseline.entries]
    due = set(filter(is_due, set(files)))
    return replace(
        baseline, entries=[entry for entry, file in zip(baseline.entries, files, strict=True) if file in due]
    )


def _file_of(test_id: str) -> str | None:
    return found[1] if (found := _FILE.match(test_id)) else None
