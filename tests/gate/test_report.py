import codecs
import json

import msgspec
import pytest

from attestd.files import FileProblem
from attestd.gate.report import parse_report, read_report, read_reports
from attestd.gate.report_writer import ReportWriter, lay_out
from attestd.wire import report as report_format
from attestd.wire.rows import Row
from tests.gate.reports import case, report, row, save


def parse(document):
    return parse_report(json.dumps(document).encode())


def test_every_member_that_the_writer_wrote_is_read(tmp_path):
    texts = dict.fromkeys(Row.__struct_fields__, "text")
    numbers = {"score": 0.5, "cost": 0.25, "duration_ms": 7, "layer": 6, "trial": 2, "threshold": 0.75}
    written = texts | numbers | {"status": "hard_fail", "judge_metadata": {"own": [1]}, "drift": {"count": 3}}
    written |= {"vacuous": True, "other_paths": ["steps[1]"], "agent": {"cost_usd": 0.5, "calls": ["pay()"]}}
    written["call_pairs"] = [{"tool": "pay", "path": "steps[1]"}]
    replay = {"fixtures": ["f"], "mode": "auto", "replayed": 1, "live": 2, "misses": 3, "miss": "no match"}
    test = msgspec.convert(case(duration_ms=9, trials=2, replay=replay), report_format.TestRow)
    test.outcome, test.message = "failed", "KeyError: 'id'"
    test.case = report_format.CaseRow(test.test_id, "set", "one", "failed")
    with ReportWriter() as writer:
        writer.add_part(lay_out([(test, [Row(**written)])], {"text": b'{"trace_id": "t", "steps": []}'}))
        writer.save(tmp_path / "report.json")

    read = json.loads(msgspec.json.encode(read_report(tmp_path / "report.json")))

    original = json.loads((tmp_path / "report.json").read_text())
    assert read.pop("summary") == original.pop("summary") | {"replay": None}
    assert (
        read["tests"][0].pop("not_evaluated_reasons") == original["tests"][0].pop("not_evaluated_reasons") == ["text"]
    )
    assert [read["tests"][0].pop("case")] == original["cases"]
    assert [{"test_id": test.test_id, "message": read["tests"][0].pop("message")}] == original["runner_messages"]
    assert read == original | {"cases": [], "runner_messages": []}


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


ROWS = '"results": [{"assertion_id": "a", "status": "pass"%s}]'


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (ROWS % ', "status": "pass"', "duplicate key 'status' in results[0]"),
        (ROWS % ', "\\u0073tatus": "pass"', "duplicate key 'status'"),
        (ROWS % ', "status": "pass", "explanation": "\\u003A"', "duplicate key 'status'"),
        (ROWS % ', "status": "pass", "score": NaN', "duplicate key 'status'"),
        (ROWS % "" + ', "results": []', "duplicate key 'results'"),
        (ROWS % "" + ', "summary": {"total": 2, "total": 1}', "duplicate key 'total' in summary"),
    ],
)
def test_a_repeated_key_gives_no_decision(gate, tmp_path, members, cause):
    (tmp_path / "report.json").write_text(f'{{"report_version": 2, "tests": [], {members}}}')
    result = gate("", "report.json")
    assert (result.code, cause in result.err) == (3, True)


@pytest.mark.parametrize("extra", ["1", '"\\u003a"', "1e999", "NaN"])
def test_an_agents_own_data_may_repeat_a_key(extra):
    text = f'{{"report_version": 2, "tests": [], {ROWS % ""}, "a:b": {extra}, "traces": {{"t": {{"x": 1, "x": 2}}}}}}'
    assert len(parse_report(text.encode()).results) == 1


def test_the_other_files_of_the_gate_refuse_a_repeated_key(cli, gate, tmp_path):
    (tmp_path / "mutation.json").write_text('{"score": 0.1, "score": 1}')
    assert "duplicate key 'score'" in gate("", report(), "--mutation", "mutation.json").err
    entry = '{"assertion_id": "a", "status": "pass", "status": "hard_fail"}'
    (tmp_path / "baseline.json").write_text(f'{{"tag": "t", "id_scheme": 2, "entries": [{entry}]}}')
    assert "duplicate key 'status' in entries[0]" in cli("baseline", "import", "baseline.json").err


@pytest.mark.parametrize(
    ("statuses", "summary", "code"),
    [
        (["pass"], {"total": 2}, 3),
        (["pass"], {"total": 1, "hard_fail": 1}, 3),
        (["pass"], {"total": 1, "not_evaluated": 1}, 3),
        (["pass"], {"total": 1, "passed": 1, "hard_fail": 0}, 0),
        (["pass", "hard_fail"], {"total": 1, "passed": 1, "hard_fail": 0}, 1),
        (["pass", "novel"], {"total": 2, "passed": 2}, 2),
    ],
)
def test_rows_that_the_summary_counts_must_be_there(gate, statuses, summary, code):
    rows = [row(status=status) for status in statuses]
    assert gate("layers: {0: {max_hard_fails: 0}}", report(rows, summary=summary)).code == code
