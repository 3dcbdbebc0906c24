"""A run's summary, to read, post or mail."""

from html import escape

from msgspec import Struct

from attestd.gate.markdown import one_line, plain
from attestd.results.archive import Archive, Changes, Filters, Group
from attestd.results.records import Result
from attestd.results.statistics import RunSummary, summary_of

MOST_LISTED = 25
_MOST_GROUPS = 10
_CELL_CHARACTERS = 200
_HEADINGS = ("Result", "Status", "Test", "Why")
_COLOURS = {"Fail": "#b42318", "Error": "#93570a"}


class Digest(Struct):
    run: RunSummary
    # The first failures, then the first errors.
    results: list[Result]
    groups: list[Group]
    changes: Changes

    @property
    def rows(self) -> list[tuple[str, str, str, str]]:
        return [(str(result.id), result.status, result.test_id, self._why(result)) for result in self.results]

    def _why(self, result: Result) -> str:
        first, *others = result.problems
        return (
            "newly broken: " * (result.id in self.changes.broken) + f"(1 of {len(others) + 1}) " * bool(others) + first
        )

    @property
    def findings(self) -> list[str]:
        """What changed, and the causes that several results share."""
        lines = [f"{group.results:,} × {group.title}" for group in self.groups[:_MOST_GROUPS] if group.results > 1]
        if before := self.changes.before:
            broken, fixed = len(self.changes.broken), len(self.changes.fixed)
            lines.insert(0, f"{broken:,} newly broken and {fixed:,} fixed since run {before.test_run_id}")
        return lines

    @property
    def origin(self) -> str:
        run = self.run
        cost = [f"${run.cost_usd:.4f} spent on checks"] * bool(run.cost_usd)
        named = [one_line(run.title, _CELL_CHARACTERS)] * bool(run.project)
        return ", ".join([*named, run.created_at, run.source, *cost, *run.caveats])

    @property
    def rest(self) -> list[str]:
        unlisted = self.run.failed + self.run.errors - len(self.results)
        return [f"and {unlisted:,} more"] * bool(unlisted)


def digest_of(archive: Archive, run_id: str, project: str | None = None) -> Digest:
    run = archive.run(run_id, project)
    results = [result for result in archive.search(run, Filters(), MOST_LISTED).results if result.status != "Pass"]
    return Digest(summary_of(run), results, archive.groups(run), archive.changes(run))


def as_text(digest: Digest) -> str:
    lines = [f"Run {one_line(digest.run.test_run_id, _CELL_CHARACTERS)} ({digest.origin})", digest.run.line]
    lines += [one_line(line, _CELL_CHARACTERS) for line in digest.findings]
    for result_id, status, test, why in digest.rows:
        lines += ["", f"{status:5}  {one_line(test, _CELL_CHARACTERS)}  (result {result_id})"]
        lines.append(f"       {one_line(why, _CELL_CHARACTERS)}")
    return "\n".join([*lines, *digest.rest])


def as_markdown(digest: Digest) -> str:
    blocks = [
        f"### Run {plain(digest.run.test_run_id)}",
        f"**{digest.run.line}**",
        plain(digest.origin),
        *map(plain, digest.findings),
    ]
    if digest.results:
        rows = [_HEADINGS, ("---",) * len(_HEADINGS), *(map(plain, row) for row in digest.rows)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join([*blocks, *digest.rest])


def as_html(digest: Digest) -> str:
    """Styles are inline, since mail programs drop style sheets."""

    def cell(tag: str, text: str, colour: str = "inherit") -> str:
        style = f"padding:6px 12px 6px 0;border-bottom:1px solid #d9dde3;text-align:left;color:{colour}"
        return f'<{tag} style="{style}">{escape(one_line(text, _CELL_CHARACTERS))}</{tag}>'

    title = f"Run {escape(one_line(digest.run.test_run_id, _CELL_CHARACTERS))}"
    rows = ["".join(cell("th", heading) for heading in _HEADINGS)]
    for result_id, status, test, why in digest.rows:
        rows.append(cell("td", result_id) + cell("td", status, _COLOURS[status]) + cell("td", test) + cell("td", why))
    table = ['<table style="border-collapse:collapse">', *(f"<tr>{row}</tr>" for row in rows), "</table>"]
    document = "\n".join(
        [
            f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title></head>',
            '<body style="font:14px/1.5 system-ui,sans-serif">',
            f"<h2>{title}</h2>\n<p><strong>{digest.run.line}</strong><br>{escape(digest.origin)}</p>",
            *(f"<p>{escape(one_line(line, _CELL_CHARACTERS))}</p>" for line in digest.findings),
            *(table if digest.results else []),
            *(f"<p>{rest}</p>" for rest in digest.rest),
            "</body></html>",
        ]
    )
    return document.encode("ascii", "xmlcharrefreplace").decode()  # survives any mail encoding


FORMATS = {"text": as_text, "markdown": as_markdown, "html": as_html}
