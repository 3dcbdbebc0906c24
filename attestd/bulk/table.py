"""A bulk check as text for a terminal."""

from collections.abc import Iterator, Sequence

from attestd.bulk.checking import Checked
from attestd.bulk.tally import Analysis
from attestd.runs.never_fired import lines_about
from attestd.wire.display import plural, printable
from attestd.wire.rows import Row

_WORDS = {"hard_fail": "FAIL", "soft_fail": "soft", "not_evaluated": "SKIP", "pass": "pass"}
# Wider ids push their own line to the right, and no other.
_MOST_PADDING = 40


class FindingsTable:
    """One line for each row. Lines go out as runs are checked, so columns can only widen."""

    def __init__(self, assertion_ids: Sequence[str], verbose: bool) -> None:
        self._verbose = verbose
        self._widths = [len("RESULT"), 16, min(max(map(len, [*assertion_ids, "ASSERTION"])), _MOST_PADDING)]
        self.started = False
        # The rows to give it.
        self.statuses = frozenset(status for status in _WORDS if verbose or status != "pass")

    def lines(self, checked: Checked) -> Iterator[str]:
        for row in checked.rows:
            cells = [_WORDS[row.status], printable(checked.name), printable(row.assertion_id)]
            self._widths = [
                max(width, min(len(cell), _MOST_PADDING)) for width, cell in zip(self._widths, cells, strict=True)
            ]
            if not self.started:
                self.started = True
                yield self._line(["RESULT", "RUN", "ASSERTION"], "WHY")
            yield self._line(cells, printable(f"{_why(row)}  [{_where(checked, row)}]"))
            if self._verbose and row.status != "pass":
                details = {"expected": row.expected, "actual": row.actual, "hint": row.suggested_action}
                yield from (
                    self._line([""] * 3, printable(f"{label}: {text}")) for label, text in details.items() if text
                )

    def _line(self, cells: list[str], last: str) -> str:
        return "  ".join([*map(str.ljust, cells, self._widths), last])


def _why(row: Row) -> str:
    if row.reason:
        return f"{row.reason}: {row.explanation}"
    if row.type == "content" and row.status != "pass" and row.actual:
        return f'{row.explanation}: "{row.actual[:160]}{"..." * (len(row.actual) > 160)}"'
    return row.explanation


def _where(checked: Checked, row: Row) -> str:
    path = row.trace_node_path or ""
    is_a_place = path.startswith(("steps[", "turns[")) and path not in row.explanation
    return f"{checked.file}:{checked.line}" + (f" {path}" if is_a_place else "")


def summary_lines(analysis: Analysis) -> Iterator[str]:
    labels = analysis.labels
    header = ["ASSERTION", "PASS", "FAIL", "SOFT", "NOT EVALUATED", *(["BAD CAUGHT", "GOOD FLAGGED"] if labels else [])]
    rows = [
        [printable(tally.assertion_id), tally.passed, tally.hard_fail, tally.soft_fail, tally.not_evaluated]
        + ([f"{tally.bad_caught}/{labels.bad}", f"{tally.good_flagged}/{labels.good}"] if labels else [])
        for tally in analysis.assertions
    ]
    if rows:
        yield from _aligned([header, *rows])
    if analysis.never_fired:
        yield from ["Rules that never fired:", *lines_about(analysis.never_fired), ""]
    if analysis.reliability:
        rates = [
            [f"{entry.k}", entry.groups, f"{entry.pass_at_k:.3f}", f"{entry.pass_hat_k:.3f}"]
            for entry in analysis.reliability
        ]
        yield from _aligned([["K", "GROUPS", "PASS@K", "PASS^K"], *rates])
    if labels:
        yield (
            f"Against the labels: caught {labels.bad_caught} of {labels.bad} bad runs, "
            f"flagged {labels.good_flagged} of {labels.good} good runs"
        )
    total = sum(analysis.runs.values())
    counts = [f"{count} {name.replace('_', ' ')}" for name, count in analysis.runs.items() if count or name == "passed"]
    yield f"{total} {plural(total, 'run')}: {', '.join(counts)}"


def _aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for first, *figures in rows:
        yield "  ".join([str(first).ljust(widths[0]), *map(str.rjust, map(str, figures), widths[1:])])
    yield ""
