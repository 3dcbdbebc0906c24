import codecs
import json

import msgspec
import pytest

from attestd.files import FileProblem
from attestd.gate.report import parse_report, read_report, read_reports
from attestd.gate.report_writer import ReportWriter
from attestd.wire.rows import Row
from tests.gate.reports import case, report, row, save


def parse(document):
    return parse_report(json.dumps(document).encode())


def test_every_member_that_the_writer_wrote_is_read(tmp_path):
    texts = dict.fromkeys(Row.__struct_fields__, "text")
    numbers = {"score": 0.5, "cost": 0.25, "duration_ms": 7, "layer": 6, "trial": 2}
    written = texts | numbers | {"status": "hard_fail", "judge_metadata": {"own": [1]}, "drift": {"count": 3}}
    replay = {"fixtures": ["f"], "mode": "auto", "replayed": 1, "live": 2, "misses": 3, "miss": "no match"}
    with ReportWriter() as writer:
        written["trace_id"] = writer.add_trace("t", b'{"trace_id": "t", "steps": []}')
        writer.add_test(case(duration_ms=9, trials=2, replay=replay), [written])
        writer.save(tmp_path / "report.json")

    read = json.loads(msgspec.json.encode(read_report(tmp_path / "report.json")))

    original = json.loads((tmp_path / "report.json").read_text())
    assert read.pop("summary")["usage"] == original.pop("summary")["usage"]
    assert read == original


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"report_version": 2, "results": []}, "missing required field `tests`"),
        (report() | {"tests": None}, "got `null` - at `$.tests`"),
        (report() | {"results": None}, "got `null` - at `$.results`"),
        (report(report_version=1), "report_version is 1"),
        (report(id_scheme=3), "id_scheme"),
        (report(tests=[case(outcome="error")]), 'tests/test_x.py::test_a has the unknown outcome "error"'),
        (report(tests=[{"test_id": "t"}]), "missing required field `outcome`"),
        (report(tests_collected=4), "no test ran"),
        (report([{"assertion_id": "a"}]), "missing required field `status`"),
        (report([row(cost=-1)]), "$.results[0].cost"),
        (report(total_cost=float("nan")), "$.total_cost"),
        (report(budget_exceeded="true"), "$.budget_exceeded"),
        ([], "Expected `object`"),
    ],
)
def test_what_is_not_understood_is_refused(document, cause):
    with pytest.raises(FileProblem) as refusal:
        parse(document)
    assert cause in str(refusal.value)


def test_a_report_cut_anywhere_is_refused():
    whole = json.dumps(report([row(explanation="é")], [case()]), ensure_ascii=False).encode()
    for length in range(len(whole)):
        with pytest.raises(FileProblem, match=r"is empty|not complete JSON"):
            parse_report(whole[:length])


def test_deep_nesting_is_refused():
    with pytest.raises(FileProblem, match="nested too deeply"):
        parse_report(b'{"extra":' + b"[" * 200_000)


def test_a_byte_order_mark_and_half_an_emoji_are_read():
    data = codecs.BOM_UTF8 + json.dumps(report([row(explanation="cut \ud83d")])).encode()
    assert parse_report(data).results[0].explanation == "cut \ufffd"


def test_a_row_without_a_known_verdict_is_not_evaluated():
    rows = parse(report([row(status="ok"), {"assertion_id": "b", "status": "not_evaluated"}])).results
    assert {read.status for read in rows} == {"not_evaluated"}
    assert [read.reason for read in rows] == ["unknown_status", "unknown"]


def test_shards_are_joined_and_their_totals_added(tmp_path):
    first = report([row("a")], [case("a")], total_cost=1, summary={"usage": {"model_calls": 2}}, budget_exceeded=True)
    second = report([row("b", cost=2)], [case("b")], id_scheme=1, summary={"usage": {"model_calls": 3}})

    merged = read_reports([save(tmp_path / "1.json", first), save(tmp_path / "2.json", second)])

    assert [read.assertion_id for read in merged.results] == [test.name for test in merged.tests] == ["a", "b"]
    assert (merged.total_cost, merged.summary.usage.model_calls) == (3, 5)
    assert (merged.id_scheme, merged.budget_exceeded) == (1, True)
