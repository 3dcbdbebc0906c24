import json
import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from attestd.gate.annotations import annotations
from attestd.gate.decision import Decision, Violation
from attestd.gate.junit import junit
from attestd.gate.markdown import one_line, plain
from attestd.gate.report import parse_report
from attestd.gate.summary import summary
from attestd.wire.display import counted, every
from tests.gate.reports import case, place, report, row

FAILED = case("test_refund", "failed", "tests/b.py", 9, duration_ms=1500)
FLAKY = case("test_flaky", file="tests/b.py", line=2, duration_ms=20)
UNJUDGED = case("test_tone", "skipped", "tests/a.py", not_evaluated_reasons=["simulation"])
MISSED = case("test_replay", "failed", "tests/c.py", replay={"fixtures": ["orders"], "miss": "no recording"})
RUN = report(
    [
        row("z", "hard_fail", type="content", explanation="lacks a|b", **place(FAILED)),
        row("y", "hard_fail", type="trace", explanation="called\n  twice", **place(FAILED)),
        row("soft", "soft_fail", **place(FAILED)),
        row("tolerated", "hard_fail", **place(FLAKY)),
        row("judge", "not_evaluated", **place(UNJUDGED)),
        row("stray", "hard_fail"),
    ],
    [FAILED, FLAKY, UNJUDGED, MISSED, case("test_crash", "failed", "tests/c.py"), case("off", "skipped", "tests/c.py")],
    summary={
        "usage": {"model_calls": 2, "input_tokens": 80, "output_tokens": 5, "cost_usd": 0.001, "budget_refused": 1},
        "replay": {"replayed": 4, "live": 1, "misses": 1, "live_cost_usd": 0.5, "unpriced_live_calls": 1},
    },
)
RESULT = {
    "violations": [{"rule": "tests_failed", "detail": "3 tests failed", "severity": "block"}],
    "exit_code": 1,
    "passed": False,
    "verdict": "pass",
}


def test_counts_agree_with_their_nouns():
    assert [counted(count, "miss") for count in (0, 1, 2000)] == ["0 misses", "1 miss", "2,000 misses"]
    assert [every(count, "call") for count in (1, 2)] == ["the only call", "all 2 calls"]


def test_rows(cli):
    found = cli("report", "rows", "--report", RUN, "--json").json
    assert list(found[0]) == ["file", "line", "test_id", "assertion_id", "type", "status", "reason", "explanation"]
    assert [tuple(finding.values()) for finding in found] == [
        ("", 0, "", "stray", "assertion", "hard_fail", "", ""),
        ("tests/b.py", 9, FAILED["test_id"], "y", "trace", "hard_fail", "", "called\n  twice"),
        ("tests/b.py", 9, FAILED["test_id"], "z", "content", "hard_fail", "", "lacks a|b"),
        ("tests/c.py", 3, MISSED["test_id"], "replay_orders", "replay", "hard_fail", "replay_miss", "no recording"),
    ]


def test_a_recorded_replay_miss_is_found_once(cli):
    missed = report([row("replay_orders", "not_evaluated", reason="replay_miss", **place(MISSED))], [MISSED])
    [finding] = cli("report", "rows", "--report", missed, "--json").json
    assert (finding["type"], finding["status"]) == ("replay", "not_evaluated")


def test_junit(cli, tmp_path):
    printed = cli("report", "junit", "--report", RUN, "--out", "out/junit.xml", "--json").json
    assert printed == {"out": "out/junit.xml", "tests": 6, "failures": 3, "skipped": 2}
    root = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (root.tag, root.attrib) == ("testsuites", {})
    assert [tuple(suite.attrib.values()) for suite in root] == [
        ("tests/a.py", "1", "0", "0", "1", "0.000"),
        ("tests/b.py", "2", "1", "0", "0", "1.520"),
        ("tests/c.py", "3", "2", "0", "1", "0.000"),
    ]
    refund = root[1][0]
    assert refund.attrib == {"name": "test_refund", "classname": "tests/b.py", "time": "1.500"}
    assert (refund[0].get("type"), refund[0].text) == (
        "trace",
        "tests/b.py:9\ntrace y: called\n  twice\ncontent z: lacks a|b",
    )
    assert [(child.tag, child.get("message")) for child in root.iterfind("*/*/*")] == [
        ("skipped", "not evaluated: simulation"),
        ("failure", "called\n  twice"),
        ("failure", "no recording"),
        ("failure", "test failed"),
        ("skipped", "skipped"),
    ]


def test_summary(cli):
    expected = r"""### attest: 1 passed · 3 failed · 1 not evaluated · 1 skipped

4 replayed · 1 live model calls · $0.50 (+1 unpriced) · 1 replay misses

2 model calls · 85 tokens (0 cached) · $0.0010 · retry cost $0.0000 · 1 calls refused by budget

**Not evaluated (assertions):** `simulation` ×1

**Failures and replay misses**

| Location | Test | Assertion | Explanation |
|---|---|---|---|
| - | - | assertion |  |
| tests/b.py:9 | test_refund | trace | called twice |
| tests/b.py:9 | test_refund | content | lacks a\|b |
| tests/c.py:3 | test_replay | replay (replay_miss) | no recording |

**Policy:** fail (exit 1) · regression verdict pass

- block `tests_failed`: 3 tests failed
"""
    arguments = ["report", "summary", "--report", RUN, "--policy-result", RESULT]
    assert cli(*arguments).out == expected
    assert cli(*arguments, "--json").json == {"markdown": expected}


def test_the_summary_of_many_long_failures_is_short(cli):
    many = report([row(f"a{index}", "hard_fail", explanation="x" * 300) for index in range(23)])
    markdown = cli("report", "summary", "--report", many).out
    assert markdown.count(f" {'x' * 199}… |") == 20
    assert markdown.endswith("|\n\nand 3 more\n")


def test_annotations(cli):
    assert cli(
        "report", "annotations", "--report", RUN, "--policy-result", RESULT, "--root", "app"
    ).out.splitlines() == [
        "::error title=attest::assertion: ",
        r"::error file=app/tests/b.py,line=9,title=tests/b.py%3A%3Atest_refund::trace: called\n  twice%0Acontent: "
        "lacks a|b",
        "::error file=app/tests/c.py,line=3,title=tests/c.py%3A%3Atest_replay::replay: no recording",
        "::warning file=app/tests/a.py,line=3,title=tests/a.py%3A%3Atest_tone::not evaluated: simulation",
        "::error file=app/tests/c.py,line=3,title=tests/c.py%3A%3Atest_crash::test failed",
        "::error title=attest policy%3A tests_failed::3 tests failed",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["rows", "--report", RUN],
        ["summary", "--report", "absent.json"],
        ["summary", "--report", RUN, "--policy-result", RUN],
        ["junit", "--report", RUN, "--out", "."],
    ],
)
def test_bad_input_is_exit_2(cli, arguments):
    result = cli("report", *arguments)
    assert (result.code, result.out) == (2, "")


FRAGMENTS = [
    *"\0\x1b\r\n\x85\u2028\u202e\ufffe\ud83d\\`*_~|&%,:!#@$ a1é",
    *[
        "<b>",
        "]]>",
        "<!--",
        "&lt;",
        "[x](y)",
        "![x](y)",
        "**b**",
        "_i_",
        "__",
        "~~s~~",
        "::error::",
        "##[error]",
        "%0A",
    ],
]
AGENT_TEXT = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=12).map(lambda parts: "x" + "".join(parts))


def everywhere(text):
    """A report and a decision with this text in every place that is shown."""
    test = case(text, "failed", text)
    rows = [row(text, "hard_fail", type=text, explanation=text, **place(test)), row("n", "not_evaluated", reason=text)]
    read = parse_report(json.dumps(report(rows, [test])).encode())
    text = read.tests[0].name
    return text, read, Decision([Violation(text, text, "block")], 1, False)


@given(AGENT_TEXT)
def test_any_text_leaves_the_xml_whole(text):
    text, read, _ = everywhere(text)
    root = ElementTree.fromstring(junit(read))
    assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
    if text.isprintable():
        assert root[0][0][0].get("message") == text


@given(AGENT_TEXT)
def test_any_text_stays_text_in_markdown(text):
    def tokens(read, decision):
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(summary(read, decision))

    def markup(blocks):
        inline = [child.type for block in blocks for child in block.children or ()]
        return [block.type for block in blocks], [kind for kind in inline if kind not in ("text", "code_inline")]

    text, *hostile = everywhere(text)
    rendered = tokens(*hostile)
    assert markup(rendered) == markup(tokens(*everywhere("x")[1:]))
    last_cell = rendered[max(index for index, token in enumerate(rendered) if token.type == "td_open") + 1]
    assert [child.content.replace("\u2060", "") for child in last_cell.children] == [one_line(text, 200)]


def test_what_github_alone_would_link_or_typeset_is_broken_up():
    assert plain("https://a.example www.a.example @team #12 $x$") == (
        r"https\://a.example www\.a.example @&NoBreak;team #&NoBreak;12 \$x\$"
    )
    assert plain('no_tool_loops: "refund" of $42.00') == 'no_tool_loops: "refund" of $42.00'


@given(AGENT_TEXT)
def test_any_text_stays_inside_its_annotation(text):
    _, read, decision = everywhere(text)
    printed = "\n".join(annotations(read, decision, PurePosixPath()))
    failure, violation = printed.splitlines()
    assert re.fullmatch(r"::error file=[^:,]+,line=3,title=[^:,]+::.+", failure)
    assert re.fullmatch(r"::error title=[^:,]+::.+", violation)
    assert not re.search(r"##\[|%(?!25|3A|2C)", printed)


def test_json_in_a_ci_log_holds_no_command(cli):
    result = cli("report", "rows", "--json", "--report", report([row("a", "hard_fail", explanation="##[error]x")]))
    assert "##[" not in result.out
    assert result.json[0]["explanation"] == "##[error]x"


def test_junit_tells_apart_tests_of_one_name(cli, tmp_path):
    tests = [case("late", file="a.ts", test_id=f"a.ts > {suite} > late") for suite in ("asks", "refunds")]
    cli("report", "junit", "--report", report(tests=tests), "--out", "junit.xml")
    found = ElementTree.parse(tmp_path / "junit.xml").iterfind("*/testcase")
    assert [each.get("name") for each in found] == ["asks > late", "refunds > late"]
