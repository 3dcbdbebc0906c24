"""The approved specs of recorded runs, by group: in one YAML file, or in a folder with a file for each group."""

import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from attestd.approval.document import ApprovedFile, Group
from attestd.approval.drafting import Choice
from attestd.documents import MAX_YAML_BYTES
from attestd.files import FileProblem, read_text, replacing
from attestd.wire.messages import Assertion
from attestd.wire.trace import Trace

_SUFFIXES = (".yaml", ".yml")
# Any other name gets a hash, so that it leaves no folder, is no device on Windows, and differs by more than its case.
_IS_SAFE_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}").fullmatch


class ApprovedGroups:
    def __init__(self, path: Path) -> None:
        """The path need not exist yet. Raises FileProblem."""
        self._path = path
        self._is_folder = path.is_dir() or (not path.exists() and path.suffix.lower() not in (*_SUFFIXES, ".json"))
        paths = [path] if path.exists() else []
        if path.is_dir():
            paths = sorted(it for it in path.iterdir() if it.suffix.lower() in _SUFFIXES and it.name[0] != ".")
        self._files = {each: ApprovedFile(each, read_text(each, MAX_YAML_BYTES)) for each in paths}
        self._homes: dict[Group, Path] = {}
        for each, file in self._files.items():
            for group in file.assertions:
                if self._homes.setdefault(group, each) != each:
                    what = "`assertions` for every run" if group is None else f"the group {group!r}"
                    raise FileProblem(f"{each}: has {what}, and so has {self._homes[group]}")
        if len(patterns := {file.error_pattern for file in self._files.values()} - {None}) > 1:
            raise FileProblem(f"{path}: its files differ in their error_pattern")
        self.error_pattern = next(iter(patterns), None)

    def assertions(self) -> dict[str, list[Assertion]]:
        """Under "" are those of a test's file, which hold for the runs of every other group."""
        return {group or "": self._files[home].assertions[group] for group, home in self._homes.items()}

    def file_of(self, group: str) -> ApprovedFile:
        """The file that holds the group, or that would."""
        path = self._homes.get(group or None) or (self._path / _file_name(group) if self._is_folder else self._path)
        return self._files.get(path) or ApprovedFile(path, None)

    def approve(
        self,
        runs: Mapping[str, Sequence[Trace]],
        choice: Choice | None = None,
        secrets: Iterable[str] = (),
        error_pattern: str | None = None,
    ) -> list[Group]:
        """Writes the files, and returns the groups that changed. Raises CannotApprove before it writes any."""
        by_file: dict[Path, tuple[ApprovedFile, dict[Group, Sequence[Trace]]]] = {}
        for group, traces in runs.items():
            file = self.file_of(group)
            by_file.setdefault(file.path, (file, {}))[1][group] = traces
        secrets = list(secrets)
        results = [file.approving(its, choice, secrets, error_pattern) for file, its in by_file.values()]
        texts = {file.path: (file.text or "").encode() for file, changed in results if changed}
        if large := next((path for path, text in texts.items() if len(text) > MAX_YAML_BYTES), None):
            raise FileProblem(f"{large}: would be too large to read; name a folder, which gets a file for each group")
        for path, text in texts.items():
            with replacing(path) as stream:
                stream.write(text)
        for file, changed in results:
            self._files[file.path] = file
            self._homes |= dict.fromkeys(changed, file.path)
        return [group for _, changed in results for group in changed]


def _file_name(group: str) -> str:
    if _IS_SAFE_NAME(group):
        return f"{group}.yaml"
    words = "-".join(re.findall(r"[a-z0-9]+", group.lower()))[:48] or "group"
    return f"{words}-{sha256(group.encode(errors='backslashreplace')).hexdigest()[:10]}.yaml"
