"""What a judge is shown for one output, and what is left out."""

import json
from collections.abc import Iterable
from functools import cache
from itertools import islice

from attestd.review.diffs import Diff
from attestd.review.exclusions import Exclusions
from attestd.review.findings import Omission, OmissionReason
from attestd.review.injection.lexer import is_named_as_text
from attestd.review.injection.passages import UNNAMED_READ
from attestd.review.inputs import EvidenceLimits, FileRead, PullRequest, ReviewOutput, normal_path
from attestd.review.machine_made import is_generated, version_changes
from attestd.review.rules import Rule
from attestd.scoring.quotes import Quotable, squeezed

# What is shown on each side of a line that an output comments on, when its file's diff is cut short.
_LINES_AROUND = 30


class Block(Quotable):
    def __init__(self, step: str, path: str | None, text: str, note: str = "") -> None:
        super().__init__(text)
        self.step, self.path = step, path
        self.title = " ".join(filter(None, [step, path and json.dumps(path, ensure_ascii=False), note]))

    def other_readings(self) -> list[str]:
        """Lines of a diff may also be quoted as they are in the old or the new file."""
        return ["".join(Diff(self.text).side(markers)) for markers in ("+ ", "- ", "+- ") if self.step == "read_diff"]


class Evidence:
    def __init__(self, room: int) -> None:
        self.blocks: list[Block] = []
        self.omissions: list[Omission] = []
        self.room = room
        # The file and line that the output comments on.
        self.place = ""

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self.room -= len(block.text)

    def holding(self, quote: str) -> list[Block]:
        wanted = squeezed(quote)
        return [block for block in self.blocks if block.holds(wanted)]


class Material:
    """One review's pull request, with what its outputs share."""

    def __init__(self, pr: PullRequest, exclusions: Exclusions, limits: EvidenceLimits) -> None:
        self.pr, self.exclusions, self.limits = pr, exclusions, limits
        self.diff = cache(Diff)
        self._stand_in = cache(self._find_stand_in)
        self._spellings = {normal_path(path): path for path in pr.paths()}

    def spelling(self, path: str) -> str | None:
        """The pull request's own name for a file that it changes."""
        return path if path in self.pr.diffs else self._spellings.get(normal_path(path))

    def filled(self, output: ReviewOutput) -> ReviewOutput:
        changed = self.pr.paths() if output.changed_files is None else output.changed_files
        diffs, path = output.diffs or self.pr.diffs, output.path and (self.spelling(output.path) or output.path)
        if path and (text := diffs.get(path) or self.pr.diffs.get(path)):
            diffs = {path: text} | diffs | {path: text}
        return output.model_copy(update={"diffs": diffs, "changed_files": changed, "path": path})

    def commented_diff(self, output: ReviewOutput) -> Diff:
        return self.diff(self.pr.diffs.get(output.path or "") or output.diffs.get(output.path or "", ""))

    def commented_lines(self, output: ReviewOutput, around: int = 0) -> str:
        """The line that the output comments on, as the diff has it, and that many on each side."""
        diff = self.commented_diff(output)
        if output.line is None or not (place := diff.find(output.side, output.line)):
            return ""
        lines = islice(diff.hunks[place[0]].lines(), max(place[1] - around, 0), place[1] + around + 1)
        return "\n".join(
            marker + content[: self.limits.max_file_chars // (2 * _LINES_AROUND)] for marker, content in lines
        )

    def is_all_excluded(self, output: ReviewOutput) -> bool:
        if output.path and self.is_excluded(output.path, self.commented_diff(output).text):
            return True
        diffs = list(output.diffs.items())[: 1 if output.output_type == "diff_summary" else None]
        return bool(diffs) and all(self.is_excluded(*diff) for diff in diffs)

    def evidence(self, output: ReviewOutput, rules: Iterable[Rule] = ()) -> Evidence:
        """`output` is filled."""
        evidence = Evidence(self.limits.max_run_chars)
        paths = list(output.diffs)
        in_scope = paths[:1] if output.output_type == "diff_summary" else paths
        # When not everything fits, the files that the output names matter most.
        for path in sorted(
            in_scope, key=lambda path: path != output.path and path.rpartition("/")[2] not in output.text
        ):
            self.add_diff(evidence, path, output.diffs[path])
        is_cut = any(left.path == output.path and left.reason in ("truncated", "budget") for left in evidence.omissions)
        if is_cut and (lines := self.commented_lines(output, _LINES_AROUND)):
            evidence.add(Block("read_diff", output.path, lines, f"(around line {output.line})"))
        if output.path:
            evidence.place = (
                f"{output.path}, line {output.line}:\n{self.commented_lines(output)}" if output.line else output.path
            )
        for path in paths[len(in_scope) :]:
            evidence.omissions.append(_left_out(path, self.diff(output.diffs[path]), "out_of_scope"))
        for read in output.reads:
            self._add_read(evidence, read, in_scope=output.output_type in ("issue", "canvas_answer"))
        if output.changed_files:
            evidence.blocks.append(Block("list_changed_files", None, "\n".join(output.changed_files)))
        if rules_text := "\n".join(map(str, rules)):
            evidence.blocks.append(Block("read_guidelines", None, rules_text))
        return evidence

    def add_diff(self, evidence: Evidence, path: str, text: str) -> None:
        diff = self.diff(text)
        if stand_in := self._stand_in(path, text):
            reason, summary = stand_in
            evidence.omissions.append(_left_out(path, diff, reason))
            if shown := _leading_lines(summary, self._room(evidence)[0]):
                evidence.add(Block("read_diff", path, shown, "(a lockfile, shown as version changes)"))
            return
        if diff.is_binary and not is_named_as_text(path):  # the strings in an image or a database are for the scan
            diff = self.diff(diff.header)
        room, reason = self._room(evidence)
        if len(diff.text) <= room:
            evidence.add(Block("read_diff", path, diff.text))
            return
        size, whole = len(diff.header), 0
        while whole < len(diff.hunks) and size + len(diff.hunks[whole].text) <= room:
            size, whole = size + len(diff.hunks[whole].text), whole + 1
        evidence.omissions.append(_left_out(path, diff, reason, whole))
        # A new file is one hunk, and its start is better than nothing.
        if len(shown := diff.text[:size] if whole else _leading_lines(diff.text, room)) > len(diff.header):
            evidence.add(Block("read_diff", path, shown, "(cut short)"))

    def _add_read(self, evidence: Evidence, read: FileRead, *, in_scope: bool) -> None:
        room, reason = self._room(evidence)
        if self.exclusions.withholds(read):
            reason = "excluded"
        elif not in_scope:
            reason = "out_of_scope"
        else:
            is_whole = len(read.output) <= room
            others = {name: value for name, value in read.arguments.items() if name != "path"}
            note = (json.dumps(others)[:200] if others else "") + ("" if is_whole else " (cut short)")
            if (shown := _leading_lines(read.output, room)) or is_whole:
                evidence.add(Block(read.tool, read.path, shown, note.strip()))
            if is_whole:
                return
        evidence.omissions.append(Omission(path=read.path or UNNAMED_READ, reason=reason))

    def _room(self, evidence: Evidence) -> tuple[int, OmissionReason]:
        most = self.limits.max_file_chars
        return (most, "truncated") if most <= evidence.room else (evidence.room, "budget")

    def _find_stand_in(self, path: str, text: str) -> tuple[OmissionReason, str] | None:
        diff = self.diff(text)
        if self.is_excluded(path, text):
            return "excluded", ""
        if summary := version_changes(path, diff):
            return "summarized", summary
        return ("generated", "") if is_generated(path, diff) else None

    def is_excluded(self, path: str, text: str) -> bool:
        """The diff of a rename shows lines of the old file."""
        return any(map(self.exclusions.covers, filter(None, [path, self.diff(text).renamed_from])))


def _leading_lines(text: str, room: int) -> str:
    return text if len(text) <= room else text[: text.rfind("\n", 0, room) + 1 or room]


def _left_out(path: str, diff: Diff, reason: OmissionReason, whole_hunks: int = 0) -> Omission:
    omitted = len(diff.hunks) - whole_hunks
    return Omission(path=path, reason=reason, changed_lines=diff.changed_lines, omitted_hunks=omitted)
