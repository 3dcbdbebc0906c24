import json
import random
from base64 import b64encode

import pytest

from tests.traces.spans import TRACE_ID, agent, chat, export, refund_run, span, tool

SUITE = """
assertions:
  - {assertion_id: no-wipe, type: trace, spec: {check: forbidden_tools, tools: [wipe]}}
  - {assertion_id: refunds, type: trace, spec: {check: required_tools, tools: [refund]}}
"""
OTHER_ID = "ab" * 16


@pytest.fixture
def collected(tmp_path):
    """A collector's file: two runs and a health check, shuffled over many lines, among other signals."""
    other = [{**each, "traceId": OTHER_ID} for each in (agent(1), tool(2, 1, "wipe"), tool(3, 1, "refund"))]
    spans = [*refund_run(), *other, span(1, None, {"http.route": "/health"}, traceId="cd" * 16)]
    random.Random(4).shuffle(spans)
    lines = [export(spans[start : start + 2]) for start in range(0, len(spans), 2)] + [{"resourceMetrics": []}]
    (tmp_path / "spans.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (tmp_path / "suite.yaml").write_text(SUITE)
    return tmp_path / "spans.jsonl"


@pytest.mark.parametrize("indent", [None, 2])
def test_convert_reads_stdin(attestd, indent):
    done = attestd("trace", "convert", "-", stdin="\ufeff" + json.dumps(export(refund_run()), indent=indent))
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["output"] == {"message": "Refunded 12 euros"}


def test_protobufs_own_json_is_read(attestd):
    ids = ("traceId", "spanId", "parentSpanId")
    spans = [each | {key: b64encode(bytes.fromhex(each[key])).decode() for key in ids} for each in refund_run()]
    outputs = [attestd("trace", "convert", "-", stdin=json.dumps(export(s))).stdout for s in (spans, refund_run())]
    assert outputs[0] == outputs[1] != ""


def test_many_traces_need_a_choice(attestd, collected):
    refused = attestd("trace", "convert", collected)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "multiple_traces" in refused.stderr
    assert json.loads(attestd("trace", "convert", collected, "--trace-id", TRACE_ID).stdout)["trace_id"] == TRACE_ID
    lines = attestd("trace", "convert", collected, "--all").stdout.splitlines()
    assert {json.loads(line)["trace_id"] for line in lines} == {TRACE_ID, OTHER_ID}


def test_attestd_check_takes_a_collectors_file(attestd, collected):
    done = attestd("check", collected, "--suite", "suite.yaml", "--json")
    assert done.returncode == 1
    outcomes = {
        test["test_id"].split("::")[-1].split("#")[0]: test["outcome"] for test in json.loads(done.stdout)["tests"]
    }
    assert outcomes == {TRACE_ID: "passed", OTHER_ID: "failed"}


def test_a_cut_line_is_reported_and_the_rest_is_checked(attestd, collected):
    collected.write_text(collected.read_text() + '{"resourceSpans":[{"scopeSp')
    done = attestd("check", collected, "--suite", "suite.yaml")
    assert done.returncode == 3
    assert "spans.jsonl:6: invalid JSON" in done.stderr
    assert "no-wipe" in done.stdout


def test_check_reports_integrity_and_coverage(attestd):
    sound = attestd("trace", "check", "-", stdin=json.dumps(export(refund_run())))
    assert (sound.returncode, sound.stdout.splitlines()[-1]) == (0, "  spans that lack: cost 2")
    broken = attestd("trace", "check", "-", "--json", stdin=json.dumps(export([agent(1), chat(2, 9)])))
    report = json.loads(broken.stdout)
    assert (broken.returncode, report["ok"], report["steps"]["llm_call"]) == (1, False, 1)
    assert {"severity": "error", "code": "orphan_span", "span_id": f"{2:016x}"}.items() <= report["issues"][0].items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no spans"),
        ('{"resourceSpans": []}', "holds no spans"),
        ('{"resourceSpans": 3}', "not an OTLP/JSON export"),
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "x"}]}]}]}', "traceId"),
        ("spans", "expected a JSON object"),
    ],
)
@pytest.mark.parametrize("action", ["convert", "check"])
def test_unreadable_input_names_its_cause(attestd, action, text, cause):
    done = attestd("trace", action, "-", stdin=text)
    assert done.returncode == 1
    assert cause in done.stderr


def test_bad_usage(attestd):
    assert attestd("trace").returncode == attestd("trace", "convert", "-", "--error-pattern", "(").returncode == 2


def test_a_transcript_converts_too(attestd):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert (
        json.loads(attestd("trace", "convert", "-", stdin=json.dumps(messages)).stdout)["output"]["message"] == "Hello"
    )


def test_the_protocol_converts_each_way(shared_engine):
    converted = shared_engine.result("convert_trace", {"otlp": export(refund_run())})["trace"]
    assert shared_engine.result("convert_trace", {"otlp": json.dumps(export(refund_run()))})["trace"] == converted
    spans = shared_engine.result("convert_trace", {"trace": converted})["spans"]
    again = shared_engine.result("convert_trace", {"otlp": export(spans)})["trace"]
    for member in ("trace_id", "input", "output", "metadata"):
        assert again[member] == converted[member]
    assert again["steps"][1]["args"] == {"order": "A7"}
    messages = [{"role": "user", "content": "Hi"}]
    assert shared_engine.result("convert_trace", {"messages": messages, "trace_id": "t"})["trace"]["trace_id"] == "t"


@pytest.mark.parametrize(
    ("params", "code"),
    [({}, 1002), ({"otlp": {}, "messages": []}, 1002), ({"otlp": {}}, 1001), ({"messages": 1}, 1001)],
)
def test_the_protocol_refuses_what_it_cannot_convert(shared_engine, params, code):
    assert shared_engine.error("convert_trace", params)["code"] == code


def test_an_indented_trace_is_printed_on_one_line(attestd):
    trace = {"trace_id": "t", "output": {"message": "a: b"}}
    [line] = attestd("trace", "convert", "--all", "-", stdin=json.dumps(trace, indent=2)).stdout.splitlines()
    assert json.loads(line)["output"] == trace["output"]


def test_a_trace_with_only_another_conventions_tool_span_is_not_skipped(attestd, collected, tmp_path):
    with (tmp_path / "spans.jsonl").open("a") as file:
        file.write(json.dumps(export([span(1, None, {"ai.toolCall.name": "wipe"}, traceId="ef" * 16)])))
    report = json.loads(attestd("check", "spans.jsonl", "--suite", "suite.yaml", "--json").stdout)
    assert sorted(test["outcome"] for test in report["tests"]) == ["failed", "passed", "skipped"]
