"""Results as lines for a terminal."""

from collections.abc import Iterator, Sequence

from attestd.gate.markdown import one_line
from attestd.results.archive import Group
from attestd.results.records import Result
from attestd.results.reviews import Review
from attestd.results.statistics import RunSummary
from attestd.results.timeline import Timeline
from attestd.wire.display import counted, printable

_LINE_CHARACTERS = 400
_DIAGNOSTICS = {"trace_node_path": "at", "expected": "expected", "actual": "actual", "suggested_action": "hint"}


def _line(value: object) -> str:
    return one_line(str(value), _LINE_CHARACTERS)


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [headings, *([_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def status_text(result: Result) -> str:
    if result.status != result.original_status:
        return f"{result.status} (reviewed, was {result.original_status})"
    if result.test_reviews.reviews:
        return f"{result.status} (reviewed)"
    return f"{result.status} (set explicitly)" if result.status_override else result.status


def results_table(results: Sequence[Result]) -> str:
    rows = [(result.id, status_text(result), result.test_run_id, result.test_id) for result in results]
    return _table(("ID", "STATUS", "RUN", "TEST"), rows)


def runs_table(runs: Sequence[RunSummary]) -> str:
    rows = [
        (
            run.test_run_id,
            run.created_at,
            run.source,
            run.passed,
            run.failed,
            run.errors,
            run.rate_text,
            run.title if run.project else "",
        )
        for run in runs
    ]
    return _table(("RUN", "TIME", "SOURCE", "PASSED", "FAILED", "ERRORS", "PASS RATE", "PROJECT"), rows)


def groups_table(groups: Sequence[Group]) -> str:
    return _table(("RESULTS", "ASSERTION"), [(group.results, group.title) for group in groups])


def result_lines(result: Result) -> Iterator[str]:
    yield f"Result {result.id}: {status_text(result)}"
    yield f"test  {_line(result.test_id)}"
    yield f"run   {_line(result.test_run_id)}, {result.created_at}"
    if result.status != "Pass":
        first, *rest = result.problems[0].split("\n")
        yield f"why   {_line(first)}"
        yield from (f"      {_line(line)}" for line in rest)
    yield from [""] * bool(result.assertions)
    for state, name, entry in result.assertions:
        notes = [f"score {entry['score']}"] if entry.get("score") is not None else []
        notes += ["overturned by a review"] * ("override" in entry)
        yield f"{state:13}  {_line('  '.join([result.title(name), *notes]))}"
        details = [entry.get("reason"), entry.get("explanation")]
        if state != "pass":
            details += [f"{label}: {entry[key]}" for key, label in _DIAGNOSTICS.items() if entry.get(key)]
        yield from (f"{'':15}{_line(detail)}" for detail in details if detail)
    if result.test_reviews.history:
        yield "\nreviews"
        yield from (f"  {review_line(review, result)}" for review in result.test_reviews.history)
    if result.review_notice:
        yield _line(result.review_notice)


def conversation_lines(timeline: Timeline, result: Result, whole: bool) -> Iterator[str]:
    """`>>` marks what an assertion objects to."""
    yield f"\nconversation of {_line(timeline.trace.trace_id or timeline.key)}, {counted(timeline.step_count, 'step')}"
    for moment in timeline.moments:
        if moment.left_out_before:
            yield f"   ({moment.left_out_before:,} left out; --whole shows them)"
        indent = 3 + 2 * moment.depth
        what = f"{moment.label} {moment.kind} {moment.name}" if moment.label else moment.name
        objections = f"  <- {', '.join(map(result.title, moment.marks))}" * bool(moment.marks)
        yield f"{'>>' * bool(moment.marks):{indent}}{_line(what + objections)}"
        for member, text in (moment.texts | ({"error": moment.error} if moment.error else {})).items():
            if moment.label and not whole:
                yield " " * (indent + 2) + _line(f"{member}: {text}")
            else:
                yield from _indented(f"{member}: {text}" if moment.label else text, indent + 2)


def _indented(text: str, columns: int) -> Iterator[str]:
    return (" " * columns + printable(line) for line in text.split("\n"))


def review_line(review: Review, result: Result) -> str:
    subject = result.title(review.target.reference) if review.target.reference else "whole result"
    undone = f" (undone by {review.undone_by}, {review.undone_at})" if review.undone_at else ""
    said = f"{review.status.name} for {subject} by {review.user.name}, {review.updated_at}{undone}: {review.comments}"
    return f"{review.review_id}  {_line(said)}"
