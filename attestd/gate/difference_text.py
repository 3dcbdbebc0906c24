"""Comparisons in words, for a terminal and as Markdown. The functions that give sentences and cells escape nothing."""

from collections.abc import Callable, Iterator, Sequence

from attestd.gate.case_results import FIGURES
from attestd.gate.difference import CaseChange, Difference, MeanChange
from attestd.gate.markdown import one_line, plain
from attestd.wire.display import counted, listing

FIGURE_NAMES = {"cost_usd": "cost", "tokens": "tokens", "latency_ms": "latency"}
_LINE_CHARACTERS = 600

Table = list[list[str]]


def figure_text(name: str, amount: float, sign: str = "") -> str:
    """One of the agent's figures, or else a score. With `sign` as "+", a change in it."""
    size, lead = abs(amount), "-" if amount < 0 else sign if amount else ""
    if name == "cost_usd":
        return f"{lead}${size:.{6 if 0 < size < 0.001 else 4}f}"
    if name in FIGURES:
        return f"{lead}{size:,.{1 if 0 < size < 10 else 0}f}{' ms' * (name == 'latency_ms')}"
    return f"{lead}{size:.3f}"


def points(change: float) -> str:
    return f"{change * 100:+.1f}" if change else "0"


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.3g}"


def _interval(found: Difference) -> str:
    return " to ".join(map(points, found.interval))


def headline(found: Difference) -> str:
    clustered = ", clustered by case" * found.has_trials
    return (
        f"Pass rate over {counted(found.paired, 'case')}: {found.a.pass_rate:.1%} → {found.b.pass_rate:.1%}, "
        f"{points(found.change)} points ({found.confidence * 100:g}% interval {_interval(found)}{clustered})."
    )


def verdict(found: Difference) -> str:
    p_value = p_text(found.adjusted_p_value)
    if not found.could_be_noise:
        word = "better" if found.change > 0 else "worse"
        return f"{found.b.name} is {word} than {found.a.name}. That is unlikely to be noise ({p_value})."
    if found.cases_needed is None:
        return "The pass rates are equal. A true difference within the interval could still go unseen."
    # Two significant digits, rounded up: it is an estimate from few cases.
    unit = 10 ** max(len(str(found.cases_needed)) - 2, 0)
    needed = counted(-(-found.cases_needed // unit) * unit, "case")
    return f"The difference could be noise ({p_value}). If it is real, about {needed} in all would settle it."


def caveats(found: Difference) -> list[str]:
    left_out = {
        "skipped or not evaluated in one of the runs": found.undecided,
        f"only in {found.a.name}": found.only_in_a,
        f"only in {found.b.name}": found.only_in_b,
    }
    notes = [
        f"Left out, {why}: {counted(len(ids), 'case')} ({listing(ids, most=3)})."
        for why, ids in left_out.items()
        if ids
    ]
    if ids := found.other_checks:
        notes.append(f"The checks differ too, in {counted(len(ids), 'case')} ({listing(ids, most=3)}).")
    return notes + [f"{side.name} ran in simulation mode." for side in (found.a, found.b) if side.simulated]


def _title(mean: MeanChange) -> str:
    return f"agent {FIGURE_NAMES[mean.name]}" if mean.name in FIGURES else mean.name


def _change(mean: MeanChange) -> str:
    share = f" ({mean.change / mean.before:+.0%})" if mean.name in FIGURES and mean.before and mean.change else ""
    return figure_text(mean.name, mean.change, "+") + share


def figure_rows(found: Difference) -> Table:
    """With its headings. Empty if there is no score or figure."""
    rows = []
    for mean in [*found.judges, *found.agent]:
        ends = [figure_text(mean.name, end, "+") for end in mean.interval or ()]
        is_noise = mean.p_value is None or mean.p_value > 1 - found.confidence
        values = [figure_text(mean.name, value) for value in (mean.before, mean.after)]
        note = "could be noise" if is_noise and mean.change else ""
        rows.append([_title(mean), str(mean.cases), *values, _change(mean), " to ".join(ends) or "-", note])
    headings = ["Mean", "Cases", found.a.name, found.b.name, "Change", f"{found.confidence * 100:g}% interval", ""]
    return rows and [headings, *rows]


def overview_rows(found: Sequence[Difference]) -> Table:
    """A column for each run that is compared with the first."""

    def row(title: str, cell: Callable[[Difference], object]) -> list[str]:
        return [title, *(str(cell(each)) for each in found)]

    rows = [
        row(f"Against {found[0].a.name}", lambda it: it.b.name),
        row("Paired cases", lambda it: it.paired),
        row("Pass rate", lambda it: f"{it.a.pass_rate:.1%} → {it.b.pass_rate:.1%}"),
        row("Change in points", lambda it: f"{points(it.change)} ({_interval(it)})"),
        row("Broken, fixed", lambda it: f"{len(it.broken)}, {len(it.fixed)}"),
        row("Could be noise", lambda it: f"{'yes' if it.could_be_noise else 'no'} ({p_text(it.adjusted_p_value)})"),
    ]
    means: dict[str, list[str]] = {}
    for column, each in enumerate(found):
        for mean in [*each.judges, *each.agent]:
            cell = f"{figure_text(mean.name, mean.after)}, {_change(mean)}"
            means.setdefault(_title(mean), ["-"] * len(found))[column] = cell
    return rows + [[title, *cells] for title, cells in means.items()]


def _case_rows(changes: list[CaseChange], has_trials: bool, is_fixed: bool) -> Table:
    return [
        [
            it.id + f" ({it.before.passes}/{it.before.runs} → {it.after.passes}/{it.after.runs})" * has_trials,
            it.first_difference or "",
            f"{'was: ' * is_fixed}{it.cause}" if it.cause else "",
        ]
        for it in changes
    ]


class _Text:
    def line(self, text: str) -> str:
        return one_line(text, _LINE_CHARACTERS)

    def heading(self, text: str) -> str:
        return self.line(text)

    def table(self, rows: Table) -> str:
        cells = [[one_line(cell, 100) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def cases(self, title: str, rows: Table) -> str:
        lines = [f"{'    ' if at else '  '}{self.line(cell)}" for row in rows for at, cell in enumerate(row) if cell]
        return "\n".join([title, *lines])

    def paragraph(self, lines: list[str]) -> str:
        return "\n".join(map(self.line, lines))


class _Markdown(_Text):
    def line(self, text: str) -> str:
        """A name at the start of a line could otherwise begin a heading or a list."""
        line = plain(text, _LINE_CHARACTERS)
        return line if line[:1].isalpha() else f"&#8203;{line}"

    def heading(self, text: str) -> str:
        return f"### {plain(text)}"

    def table(self, rows: Table) -> str:
        lines = [f"| {' | '.join(map(plain, row))} |" for row in rows]
        return "\n".join([*lines[:1], "|---" * len(rows[0]) + "|", *lines[1:]])

    def cases(self, title: str, rows: Table) -> str:
        return f"**{title}**\n\n" + self.table([["Case", "First differing call", "Failure"], *rows])


def render(found: Sequence[Difference], markdown: bool = False, limit: int | None = 20) -> str:
    """`limit` is how many broken and fixed cases are listed."""
    form = _Markdown() if markdown else _Text()
    blocks = _one(found[0], form, limit) if len(found) == 1 else _several(found, form)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _one(found: Difference, form: _Text, limit: int | None) -> Iterator[str]:
    yield form.heading(f"{found.b.name} against {found.a.name}")
    yield form.paragraph([headline(found), verdict(found), *caveats(found)])
    for title, changes in (("Broken", found.broken), ("Fixed", found.fixed)):
        if changes:
            yield form.cases(
                f"{title} ({len(changes)})", _case_rows(changes[:limit], found.has_trials, title == "Fixed")
            )
        if limit is not None and len(changes) > limit:
            yield f"and {len(changes) - limit} more; --all lists them"
    if rows := figure_rows(found):
        yield form.table(rows)
    if missing := [FIGURE_NAMES[name] for name in FIGURES if all(mean.name != name for mean in found.agent)]:
        yield f"Not recorded in both runs: the agent's {', '.join(missing)}."


def _several(found: Sequence[Difference], form: _Text) -> Iterator[str]:
    yield form.table(overview_rows(found))
    for each in found:
        yield form.paragraph([f"{each.b.name}: " * each.could_be_noise + verdict(each), *caveats(each)])
    yield f"The p-values allow for {len(found)} comparisons. Compare two runs to list their cases."
