"""What is reviewed: a pull request, and what a reviewer said about it. The Python client exports these."""

import posixpath
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

OutputType = Literal["issue", "diff_summary", "group_summary", "canvas_answer"]
Mode = Literal["lenient", "strict"]
# As GitHub names them: the file before the change, and after it.
Side = Literal["LEFT", "RIGHT"]

# The `line` of a comment whose line a later commit has changed.
OUTDATED = 0


class Model(BaseModel):
    """An unknown key is refused: a misspelt `diffs` must not change the evidence."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class FileRead(Model):
    """Other code that the reviewer looked at."""

    tool: Literal["read_file", "grep"] = "read_file"
    arguments: dict[str, Any] = {}
    output: str = ""

    @property
    def path(self) -> str | None:
        path = self.arguments.get("path")
        return path if isinstance(path, str) and path else None


class ReviewOutput(Model):
    """One thing that the reviewer produced, with the evidence it was based on."""

    PLACE: ClassVar = ("id", "path", "line", "side", "start_line", "start_side")

    output_type: OutputType
    text: str
    diffs: dict[str, str] = {}
    changed_files: list[str] | None = None
    reads: list[FileRead] = []
    question: str | None = None
    group_name: str | None = None
    # The caller's own name for it.
    id: str | int | None = None
    # What it comments on. With `start_line`, `line` is the last of several.
    path: str | None = None
    line: int | None = None
    side: Side = "RIGHT"
    start_line: int | None = None
    start_side: Side | None = None

    def paths(self) -> list[str]:
        """Every file that its evidence covers."""
        return list(dict.fromkeys([*self.diffs, *(read.path for read in self.reads if read.path)]))


class PullRequest(Model):
    diffs: dict[str, str] = {}
    changed_files: list[str] = []
    title: str | None = None
    description: str | None = None
    commit_messages: list[str] = []

    def paths(self) -> list[str]:
        """A file with a diff has changed, whether or not it is listed."""
        return list(dict.fromkeys([*self.changed_files, *self.diffs]))


class EvidenceLimits(Model):
    """How many characters a judge is shown, for one file and for one output."""

    max_file_chars: PositiveInt = 12_000
    max_run_chars: PositiveInt = 60_000


def normal_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/")
