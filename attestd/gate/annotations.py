"""A report as GitHub Actions workflow commands, which put each failure beside its test."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from attestd.gate.cases import tolerated_tests
from attestd.gate.decision import Decision
from attestd.gate.findings import by_test, findings
from attestd.wire.display import clip, listing, printable
from attestd.wire.report import Report

_DATA = {ord("%"): "%25", ord("\n"): "%0A"}
_PROPERTY = {**_DATA, ord(":"): "%3A", ord(","): "%2C"}
_MAX_LINE_BYTES = 1000


def annotations(report: Report, decision: Decision | None, root: PurePosixPath) -> Iterator[str]:
    """One for each test, since GitHub shows only the first few of a step. `root` is where the runner ran."""

    def command(level: str, title: str, lines: list[str], file: str = "", line: int = 0) -> str:
        place = {"file": str(root / file), "line": str(line or 1)} if file else {}
        properties = (f"{key}={_shown(text).translate(_PROPERTY)}" for key, text in {**place, "title": title}.items())
        message = listing([_shown(text) for text in dict.fromkeys(lines)], "\n")
        return f"::{level} {','.join(properties)}::{message.translate(_DATA)}"

    found, levels = by_test(findings(report)), dict.fromkeys(tolerated_tests(report), "warning")
    for test_id, group in found.items():
        lines = [f"{finding.type}: {finding.explanation}" for finding in group]
        yield command(levels.get(test_id, "error"), test_id or "attest", lines, group[0].file, group[0].line)
    for test in report.tests:
        if test.test_id in found:
            continue
        if test.outcome == "failed":
            yield command(
                levels.get(test.test_id, "error"),
                test.test_id,
                (test.message or "test failed").split("\n"),
                test.file,
                test.line,
            )
        elif test.not_evaluated_reasons:
            message = f"not evaluated: {', '.join(test.not_evaluated_reasons)}"
            yield command("warning", test.test_id, [message], test.file, test.line)
    for violation in (decision and decision.violations) or ():
        level = "error" if violation.severity == "block" else "warning"
        yield command(level, f"attest policy: {violation.rule}", [violation.detail])


def _shown(text: str) -> str:
    return printable(clip(text, _MAX_LINE_BYTES))
