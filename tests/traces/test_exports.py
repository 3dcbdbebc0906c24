"""Tracing tools' exports, and the spans of libraries that stray from the conventions.

The libraries themselves wrote the files in exports/, against a scripted model whose every reply costs 110 tokens. A
Phoenix server gave its files. Langfuse's observations and LangSmith's runs were written by their clients' types, from
what their tracers sent. Descriptions of the machine are removed.
"""

import json
import random
from pathlib import Path

import pytest

from attestd.traces.records import read_values
from attestd.wire.errors import Refusal
from attestd.wire.trace import walk
from attestd.wire.values import encode, payload
from tests.traces.reading import calls, gaps, runs_in, said, trace_in

EXPORTS = Path(__file__).with_name("exports")
ASK, DONE = "Renew my loan L-4.", "Loan L-4 is renewed."
LANGSMITH = "langsmith-runs.jsonl"
USUAL = [
    *("ai-sdk-5.json", "ai-sdk-6.json", "ai-sdk-7.json", "anthropic.json", "console.txt", "openllmetry.json"),
    *("langfuse-sdk.json", "langfuse-page.json", "langsmith-batches.jsonl", "langsmith-runs.jsonl"),
    *("langsmith-claude.jsonl", "phoenix-genai.jsonl", "langsmith-sdk.json"),
    *("langfuse-react.json.gz", "langfuse-claude.json.gz"),
]
DELEGATES = sorted(path.name for path in EXPORTS.glob("*-delegate.*"))


def values(name):
    return [json.loads(record.text) for record in read_values(str(EXPORTS / name))]


def spans_in(name):
    [export] = values(name)
    return [span for each in export["resourceSpans"] for scope in each["scopeSpans"] for span in scope["spans"]]


def attribute(key, value):
    return {"key": key, "value": {"stringValue": str(value)}}


@pytest.fixture
def written(tmp_path):
    def write(*lines):
        path = tmp_path / "export.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    return write


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def assert_renews(trace, asked=ASK):
    assert [step.name if step.type == "tool_call" else "model" for step in trace.steps] == [
        *("model", "find_loan", "model", "renew_loan", "model")
    ]
    tools = trace.steps[1::2]
    assert [payload(step.args) for step in tools] == [{"loan": "L-4"}] * 2
    assert [payload(step.result) for step in tools] == [{"status": "open"}, {"status": "renewed"}]
    assert (said(trace), payload(trace.output), trace.metadata.total_tokens) == ([asked], {"message": DONE}, 330)
    assert (calls(trace), gaps(trace)) == ("find_loan renew_loan", "")


@pytest.mark.parametrize("name", USUAL)
def test_the_usual_run(name):
    assert_renews(trace_in(EXPORTS / name))


@pytest.mark.parametrize("name", DELEGATES)
def test_an_agent_inside_a_tool_is_its_sub_trace(name):
    trace = trace_in(EXPORTS / name)
    assert (calls(trace), said(trace), gaps(trace)) == ("ask_clerk[find_loan renew_loan]", [ASK], "")
    assert (payload(trace.steps[1].result), trace.steps[1].sub_trace.agent_id) == (DONE, "clerk")
    assert [node.trace.metadata.total_tokens for node in walk(trace)] == [220, 330]
    assert_renews(trace.steps[1].sub_trace, "Handle L-4.")


@pytest.mark.parametrize(
    "name",
    [
        *(f"{each}-search.json" for each in ("ai-sdk-5", "ai-sdk-6", "ai-sdk-7", "anthropic", "langfuse")),
        "langsmith-search.jsonl",
    ],
)
def test_a_hosted_tool_is_a_call_that_ran(name):
    trace = trace_in(EXPORTS / name)
    assert (calls(trace), gaps(trace), payload(trace.steps[1].args)["query"]) == ("web_search", "", "opening hours")
    assert payload(trace.output) == {"message": "We open at nine."}


def test_openllmetry_leaves_out_claudes_hosted_calls():
    assert "leaves out calls of hosted tools" in gaps(trace_in(EXPORTS / "openllmetry-claude-search.json"))


def test_langsmith_leaves_out_claudes_hosted_calls_beside_a_function_call(written):
    batches = values("langsmith-claude.jsonl")
    for run in (run for batch in batches for run in batch["post"] if run["run_type"] == "llm"):
        run["inputs"]["tools"] = [{"type": "web_search_20250305", "name": "web_search"}]
    assert "leaves out calls of hosted tools" in gaps(trace_in(written(*batches)))


def test_a_hidden_reply_may_hold_a_hosted_call(written):
    runs = values(LANGSMITH)
    runs[0] |= {"outputs": {}, "inputs": runs[0]["inputs"] | {"tools": [{"type": "web_search"}]}}
    assert "offers a hosted tool" in gaps(trace_in(written(*runs)))


def test_langsmiths_own_cost_comes_first_and_cached_tokens_are_cheaper(written):
    runs = [run | {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110} for run in values(LANGSMITH)]
    assert trace_in(written(*runs)).metadata.cost_usd == pytest.approx(3 * (60 * 0.15 + 40 * 0.075 + 10 * 0.6) / 1e6)
    assert trace_in(written(*(run | {"total_cost": "0.5"} for run in runs))).metadata.cost_usd == 1.5


@pytest.mark.parametrize("name", ["phoenix-page.json", "phoenix-frame.jsonl"])
def test_phoenix_holds_many_traces(name):
    search, renewal = (run.trace for run in runs_in(EXPORTS / name))
    assert (calls(search), gaps(search)) == ("web_search", "")
    assert_renews(renewal)


@pytest.mark.parametrize("seed", range(5))
def test_calls_within_one_millisecond_keep_their_order(written, seed):
    spans, generator = spans_in("ai-sdk-6.json"), random.Random(seed)
    for span in spans:
        span["startTimeUnixNano"], span["endTimeUnixNano"] = 10**18, 10**18 + generator.randrange(10**6)
        span["parentSpanId"] = span.get("parentSpanId") and spans[-1]["spanId"]
    assert_renews(trace_in(written(otlp(spans))))


@pytest.mark.parametrize("name", ["langsmith-delegate.jsonl.gz", "langfuse-delegate.jsonl.gz", "phoenix-frame.jsonl"])
def test_the_order_of_lines_and_keys_does_not_matter(written, name):
    lines = [dict(reversed(line.items())) for line in values(name)]
    random.Random(1).shuffle(lines)
    shuffled, plain = ({run.name: encode(run.trace) for run in runs_in(at)} for at in (written(*lines), EXPORTS / name))
    assert shuffled == plain


def test_langsmiths_patch_may_come_before_its_post(written):
    parts = [
        run | {"operation": operation}
        for batch in values("langsmith-batches.jsonl")
        for operation, runs in batch.items()
        for run in runs
    ]
    assert_renews(trace_in(written(*reversed(parts))))
    assert "the end of run" in gaps(trace_in(written(*(part for part in parts if part["operation"] == "post"))))


def test_langsmiths_runs_may_be_nested_or_lack_a_child(written):
    *children, root = values(LANGSMITH)
    assert_renews(trace_in(written(root | {"child_runs": children})))
    for kept in ([], children[1:]):
        trace = trace_in(written(root, *kept))
        assert "is not in the file" in gaps(trace)
        assert trace.metadata.total_tokens is None


def test_a_failure_that_the_tool_marks_is_a_failed_call(written):
    runs = [run | {"error": "KeyError()"} if run["name"] == "renew_loan" else run for run in values(LANGSMITH)]
    [page] = values("langfuse-page.json")
    observations = [each | {"level": "ERROR"} if each["name"] == "renew_loan" else each for each in page["data"]]
    rows = [
        row | {"status_code": "ERROR"} if "renew_loan" in row["name"] else row for row in values("phoenix-genai.jsonl")
    ]
    for lines in (runs, observations, rows):
        assert calls(trace_in(written(*lines))) == "find_loan renew_loan!"


def test_a_file_that_stops_before_the_last_page_is_incomplete(written):
    [page] = values("langfuse-page.json")
    first, last = ({"data": page["data"][half::2], "meta": {"cursor": None if half else "c"}} for half in (0, 1))
    assert_renews(trace_in(written(first, last)))
    unfinished = [
        page | {"meta": {"cursor": "c"}},
        page | {"meta": {"page": 1, "totalPages": 2}},
        values("phoenix-page.json")[0] | {"next_cursor": "c"},
        {"runs": values(LANGSMITH), "cursors": {"next": "c"}},
    ]
    for value in unfinished:
        assert all("more pages" in gaps(run.trace) for run in runs_in(written(value)))


def test_langfuse_prefers_its_own_cost_and_doubts_what_it_does_not_know(written):
    [page] = values("langfuse-page.json")
    assert trace_in(written(page)).metadata.cost_usd == 0.006
    for change, cause in (({"type": "SANDBOX"}, "unknown operation 'sandbox'"), ({"endTime": None}, "has not ended")):
        changed = [each | change if each["type"] == "TOOL" else each for each in page["data"]]
        assert cause in gaps(trace_in(written(*changed)))


def test_only_a_function_around_the_whole_trace_has_the_users_words(written):
    root, *inner = values("langfuse-page.json")[0]["data"]
    side = root | {"id": "side", "type": "SPAN", "input": "Yes, I confirm.", "output": "noted"}
    flat = [each | {"parentObservationId": None} for each in (side, *inner)]
    assert_renews(trace_in(written(*flat)))
    trace = trace_in(written({"htmlPath": "/t", "input": ASK, "output": "Renewed!", "observations": flat}))
    assert (said(trace), payload(trace.output), gaps(trace)) == ([ASK], {"message": "Renewed!"}, "")


def test_arguments_passed_by_position_are_named_by_the_models_request(written):
    observations = values("langfuse-page.json")[0]["data"]
    positional = {"input": {"args": ["L-4"], "kwargs": {}}}
    assert_renews(trace_in(written(*(each | positional if each["type"] == "TOOL" else each for each in observations))))


def test_the_console_may_show_other_output(tmp_path):
    text = (EXPORTS / "console.txt").read_text()
    path = tmp_path / "console.txt"
    path.write_text("Starting\n" + text.replace("\n}\n", '\n}\nDone\n{"body": "a log record"}\n'))
    assert_renews(trace_in(path))
    path.write_text(text[:-40])
    with pytest.raises(ValueError, match="console exporter, but cannot be read"):
        runs_in(path)


def test_the_console_does_not_say_what_was_dropped(written):
    spans = values("console.txt")
    full = {"llm.model_name": "m"} | {f"llm.input_messages.{number}.message.role": "user" for number in range(127)}
    assert "dropped" in gaps(trace_in(written(spans[0] | {"attributes": full}, *spans[1:])))


def test_anthropics_server_may_hold_part_of_the_run(written):
    *inner, runner = spans_in("anthropic.json")
    by_hand = runner | {"name": "desk", "attributes": []}
    assert "that the provider keeps" in gaps(trace_in(written(otlp([*inner, by_hand]))))
    session = runner | {"attributes": [*runner["attributes"], attribute("anthropic.session.id", "s")]}
    assert "runs at Anthropic" in gaps(trace_in(written(otlp([*inner, session]))))
    inner[0]["attributes"].append(attribute("anthropic.usage.compaction.input_tokens", 1000))
    assert trace_in(written(otlp([*inner, runner]))).metadata.total_tokens == 1330


def jaeger_span(span):
    tags = [{"key": each["key"], "value": next(iter(each["value"].values()))} for each in span["attributes"]]
    link = {"refType": "CHILD_OF", "traceID": "another", "spanID": "1"}
    parents = [link | {"traceID": "t", "spanID": span["parentSpanId"]}] if span.get("parentSpanId") else []
    start, end = (int(span[key]) // 1000 for key in ("startTimeUnixNano", "endTimeUnixNano"))
    named = {"traceID": "t", "spanID": span["spanId"], "operationName": span["name"], "references": [link, *parents]}
    return named | {"startTime": start, "duration": end - start, "tags": tags}


def test_jaeger(written):
    trace = {"traceID": "t", "spans": [jaeger_span(span) for span in spans_in("openllmetry.json")]}
    assert_renews(trace_in(written({"data": [trace], "errors": None})))
    [renewal] = (span for span in trace["spans"] if span["operationName"] == "renew_loan.tool")
    renewal["tags"].append({"key": "error", "type": "bool", "value": True})
    renewal["logs"] = [{"fields": [{"key": "event", "value": "exception"}, {"key": "exception.type", "value": "Late"}]}]
    assert trace_in(written(trace)).steps[3].error.type == "Late"


def test_tempo(written):
    [export] = values("openllmetry.json")
    old = [{"instrumentationLibrarySpans": each["scopeSpans"]} for each in export["resourceSpans"]]
    for value in ({"batches": export["resourceSpans"]}, {"batches": old}, {"trace": export}, {"result": export}):
        assert_renews(trace_in(written(value)))
    with pytest.raises(ValueError, match="only a part of the trace"):
        runs_in(written({"trace": export, "status": "PARTIAL"}))


def test_a_broken_file_gets_one_message_and_no_run(written):
    *runs, root = values(LANGSMITH)
    with pytest.raises(ValueError, match=r"^6: looks like a LangSmith export.*'noon'"):
        runs_in(written(*runs, root | {"start_time": "noon"}))
    with pytest.raises(ValueError, match="does not hold its observations"):
        runs_in(written({"data": [{"id": "t", "htmlPath": "/t", "observations": ["a", "b"]}]}))


def damaged(value, generator):
    """With one member replaced, perhaps inside JSON text."""
    if isinstance(value, str) and value.startswith(('{"', "[{")) and generator.random() < 0.9:
        return json.dumps(damaged(json.loads(value), generator))
    if isinstance(value, dict | list) and value and generator.random() < 0.9:
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy = value.copy()
        copy[key] = damaged(value[key], generator)
        return copy
    return generator.choice([None, True, -1, 1e300, 10**30, "", "x", [], [[]], [None], ["x"], {}, {"type": []}])


@pytest.mark.parametrize("name", [*USUAL[3:], "langsmith-delegate.jsonl.gz", "phoenix-page.json"])
def test_a_damaged_export_is_read_or_refused_with_a_reason(written, name):
    lines, generator = values(name), random.Random(name)
    reasons = []
    for _ in range(25):
        changed = damaged(lines, generator)
        try:
            runs_in(written(*changed) if isinstance(changed, list) else written(changed))
        except (ValueError, Refusal) as error:
            reasons.append(str(error))
    assert all(reasons)
    assert len(reasons) < 25
