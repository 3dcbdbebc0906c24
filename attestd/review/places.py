"""Whether the pull request has the files and lines that an output names. No model is needed to tell."""

from collections.abc import Iterator

from attestd.review.evidence import Material
from attestd.review.findings import Finding
from attestd.review.inputs import OUTDATED, ReviewOutput

_NO_SUCH_FILE = "the pull request does not change this file"


def misplaced(output: ReviewOutput, material: Material) -> list[Finding]:
    """`output` is filled."""
    return [
        Finding(
            severity="fail",
            verdict="unsupported",
            subject=place,
            reason=reason,
            step="list_changed_files",
            metadata={"checked": True, "settled": place},
        )
        for place, reason in _problems(output, material)
    ]


def _problems(output: ReviewOutput, material: Material) -> Iterator[tuple[str, str]]:
    # A caller may give the list of files with each output, or give no list at all.
    listed = output.changed_files or ()
    is_listed = bool(listed or material.pr.paths())
    for name, text in output.diffs.items():
        if not material.spelling(name) and name not in listed and (is_listed or not text):
            yield name, _NO_SUCH_FILE
    if (path := output.path) is None:
        return
    if not material.spelling(path) and (material.pr.paths() or path not in [*listed, *output.diffs]):
        yield path, _NO_SUCH_FILE
    elif output.line == OUTDATED:
        yield path, "the line that it comments on is not in the pull request's present diff"
    elif output.line is not None:
        diff = material.commented_diff(output)
        last = diff.find(output.side, output.line)
        first = last if output.start_line is None else diff.find(output.start_side or output.side, output.start_line)
        if last is None:
            yield f"{path}:{output.line}", "the pull request's diff does not have this line"
        elif first is None or first[0] != last[0] or first > last:
            yield f"{path}:{output.start_line}-{output.line}", "no hunk of the pull request's diff has these lines"
