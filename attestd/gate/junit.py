"""A report as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from attestd.gate.cases import tolerated_tests
from attestd.gate.findings import Finding, by_test, findings
from attestd.wire.report import Report, TestRow

# What XML 1.0 cannot hold even as a reference, and the other controls, which a terminal would obey.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def junit(report: Report) -> bytes:
    found, tolerated = by_test(findings(report)), tolerated_tests(report)
    files: dict[str, list[TestRow]] = defaultdict(list)
    for test in report.tests:
        files[test.file or "attest"].append(test)
    root = Element("testsuites")
    for name, tests in sorted(files.items()):
        outcomes = Counter("skipped" if test.test_id in tolerated else test.outcome for test in tests)
        suite = SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(tests)),
            failures=str(outcomes["failed"]),
            errors="0",
            skipped=str(outcomes["skipped"]),
            time=_seconds(sum(test.duration_ms or 0 for test in tests)),
        )
        for test, title in zip(tests, _titles(tests), strict=True):
            suite.append(_testcase(test, title, name, found.get(test.test_id, []), test.test_id in tolerated))
    indent(root)
    text = _NOT_TEXT.sub(lambda match: ascii(match[0])[1:-1], tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _titles(tests: list[TestRow]) -> Iterator[str]:
    """A CI server knows a test by its file and name, so a name that says too little gets its class or suite."""
    uses = Counter(test.name for test in tests)
    for test in tests:
        whole = test.test_id.removeprefix(f"{test.file}::").removeprefix(f"{test.file} > ")
        yield (whole if test.case or uses[test.name] > 1 else "") or test.name or test.test_id


def _testcase(test: TestRow, title: str, suite: str, found: list[Finding], is_tolerated: bool) -> Element:
    # Jenkins' schema allows no `file` or `line` here, so a failure's text starts with them.
    case = Element("testcase", name=title, classname=suite, time=_seconds(test.duration_ms or 0))
    place = [f"{test.file}:{test.line}"] if test.file else []
    if is_tolerated:  # a CI server fails the build for any failure
        cause = found[0].explanation if found else test.message
        SubElement(case, "skipped", message="failed, within the minimum pass rate" + (f": {cause}" if cause else ""))
    elif test.outcome == "skipped":
        reasons = ", ".join(test.not_evaluated_reasons)
        SubElement(case, "skipped", message=f"not evaluated: {reasons}" if reasons else "skipped")
    elif test.outcome == "failed" and found:
        failure = SubElement(case, "failure", message=found[0].explanation, type=found[0].type)
        failure.text = "\n".join([*place, *(f"{each.type} {each.assertion_id}: {each.explanation}" for each in found)])
    elif test.outcome == "failed":
        SubElement(case, "failure", message="test failed").text = "\n".join(filter(None, [*place, test.message]))
    return case


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"
