"""What a reviewer has to look at: the failed assertions of failed tests, and replay misses."""

from msgspec import Struct

from attestd.wire.report import Report

_MISS = "replay_miss"


class Finding(Struct, gc=False):
    """What is not known is "" or 0."""

    file: str
    line: int
    test_id: str
    assertion_id: str
    type: str
    status: str
    reason: str
    explanation: str


def findings(report: Report) -> list[Finding]:
    """In order of file, line, test and assertion. A failed trial of a test that passed is no finding."""
    failed = {test.test_id: test for test in report.tests if test.outcome == "failed"}
    tolerated = {test.test_id for test in report.tests} - failed.keys()
    found = [
        Finding(
            file=row.file or "",
            line=row.line or 0,
            test_id=row.test_id or "",
            assertion_id=row.assertion_id,
            type=row.type or ("replay" if row.reason == _MISS else "assertion"),
            status=row.status,
            reason=row.reason or "",
            explanation=row.explanation or "",
        )
        for row in report.results
        if row.reason == _MISS or (row.status == "hard_fail" and row.test_id not in tolerated)
    ]
    missed = {finding.test_id for finding in found if finding.reason == _MISS}
    for test in failed.values():
        if test.replay and test.replay.miss and test.test_id not in missed:
            name = "replay_" + "".join(test.replay.fixtures[:1])
            found.append(
                Finding(test.file, test.line, test.test_id, name, "replay", "hard_fail", _MISS, test.replay.miss)
            )
    return sorted(found, key=lambda finding: (finding.file, finding.line, finding.test_id, finding.assertion_id))


def by_test(found: list[Finding]) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in found:
        groups.setdefault(finding.test_id, []).append(finding)
    return groups
