"""Finding files, telling their format, and showing a run, through the command line."""

import json
import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

from attestd.traces.inputs import files_named, read_records
from attestd.traces.runs import read_run

LOGS = Path(__file__).with_name("logs")
TALK = [{"id": "m", "content": "Hello", "role": "user"}, {"role": "assistant", "content": "Hi"}]
SUITE = {"assertions": [{"type": "trace", "spec": {"check": "forbidden_tools", "tools": ["Bash", "finish"]}}]}


def test_a_folder_of_every_format_gives_the_same_in_any_number_of_jobs(attestd, tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps(SUITE))
    one, two = (attestd("check", str(LOGS), "--suite", "suite.json", "-j", jobs) for jobs in "12")
    assert (one.returncode, one.stderr, one.stdout) == (1, "", two.stdout)
    assert "16 runs: 8 passed, 4 failed, 4 not evaluated" in one.stdout


def test_folders_and_globs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.json", "a/b/2.jsonl.gz", "a/notes.txt", "a/.cache/3.json", "a/suite.json", "[x].json"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert files_named(["a"], Path("a/suite.json")) == ["a/1.json", "a/b/2.jsonl.gz"]
    assert files_named(["**/2.*", "[x].json"]) == ["a/b/2.jsonl.gz", "[x].json"]


@pytest.mark.parametrize("module", ["gzip", "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"])
def test_a_compressed_file_is_read_unless_it_is_cut(tmp_path, module):
    (path := tmp_path / "runs").write_bytes(packed := import_module(module).compress(json.dumps(TALK).encode()))
    assert [json.loads(record.text) for record in read_records(str(path))] == [TALK]
    path.write_bytes(packed[:-9])
    [record] = read_records(str(path))
    assert "cannot be read" in record.problem


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        ('{"level": "info", "text": "x"}\n' * 153, {}, "members level, text"),
        ('{"level": "info"}\n' * 9 + '{"output": "x"}\n', {}, "in no known format"),
        (json.dumps({"request": {"history": TALK}}), {}, "Try --at request.history"),
        ("\n".join(map(json.dumps, TALK)), {}, "put them in one JSON list"),
        ("id,name\n1,x\n", {}, "looks like a table"),
        ((json.dumps({"messages": TALK}) + "\n") * 5, {"format_name": "codex"}, "is not a Codex session"),
        ((json.dumps({"messages": TALK}) + "\n") * 5, {"at": "log.history"}, "has no `log.history`"),
    ],
)
def test_a_file_that_is_not_understood_gets_one_message(tmp_path, content, options, advice):
    (tmp_path / "runs.json").write_text(content)
    [record] = read_records(str(tmp_path / "runs.json"), **options)
    assert advice in record.problem


def read_at(tmp_path, value, at):
    (tmp_path / "runs.json").write_text(json.dumps(value))
    [record] = read_records(str(tmp_path / "runs.json"), at=at)
    return read_run(record)


@pytest.mark.parametrize(
    ("value", "at"),
    [(TALK, ""), ({"a": {"b": TALK}, "output": "Hi"}, "a.b"), ({"a": [{"b": json.dumps(TALK)}]}, "a[0].b")],
)
def test_where_the_messages_are(tmp_path, value, at):
    trace = read_at(tmp_path, value, at).trace
    assert (bytes(trace.output), trace.metadata) == (b'{"message":"Hi"}', None)


def test_nothing_beside_the_path_is_overlooked(tmp_path):
    beside = {"a": {"b": TALK, "actions": [{"tool": "wipe", "args": {}}]}}
    assert "`actions`" in read_at(tmp_path, beside, "a.b").trace.metadata.recording_gaps[0].cause
    with pytest.raises(ValueError, match="`response` is not read"):
        read_at(tmp_path, {"a": {"b": TALK[:1]}, "response": "Bye"}, "a.b")


@pytest.mark.parametrize(
    ("value", "options", "advice"),
    [
        ({"a": {"b": TALK}}, {"at": "a.c"}, "has no `a.c`.*Try --at a.b"),
        ({"messages": TALK}, {"format_name": "codex"}, "looks like a chat transcript: try --format messages"),
        ({"session_id": "s", "response": "Hi", "stats": {}}, {}, "use `stream-json`"),
    ],
)
def test_one_message_says_what_to_try(tmp_path, value, options, advice):
    (tmp_path / "runs.jsonl").write_text(f"{json.dumps(value)}\n" * 5)
    [record] = read_records(str(tmp_path / "runs.jsonl"), **options)
    assert re.search(advice, record.problem)


def test_a_run_in_another_format_than_its_file_is_named_so(tmp_path):
    values = [{"schema_version": "ATIF-v1.7", "steps": []}, {"messages": TALK}]
    (tmp_path / "runs.json").write_text(json.dumps(values))
    with pytest.raises(ValueError, match="looks like a chat transcript, but the file is read as an ATIF"):
        read_run(list(read_records(str(tmp_path / "runs.json")))[1])


@pytest.mark.parametrize(
    "item",
    [
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "item_reference", "id": "r"},
        {"type": "mcp_list_tools", "id": "r", "tools": []},
        {"type": "mcp_call", "id": "m", "name": "find", "arguments": "{}", "output": "ok"},
    ],
)
def test_a_list_of_messages_may_open_with_any_item(tmp_path, item):
    assert bytes(read_at(tmp_path, [item, *TALK], "").trace.output) == b'{"message":"Hi"}'


@pytest.mark.parametrize("tag", ["functioncall", "TOOLCALL", "seed:tool_call", "use_mcp_tool", "execute_bash"])
def test_a_call_in_other_tags_is_not_overlooked(tmp_path, tag):
    trace = read_at(tmp_path, [TALK[0], {"role": "assistant", "content": f"<{tag}> refund"}], "").trace
    assert tag in trace.metadata.recording_gaps[0].cause


def test_a_langchain_chunks_call_is_read(tmp_path):
    chunk = {"type": "AIMessageChunk", "content": "", "tool_call_chunks": [{"name": "refund", "args": "{", "id": "c"}]}
    assert read_at(tmp_path, [chunk], "").trace.steps[-1].name == "refund"


@pytest.mark.parametrize(
    ("beside", "is_whole"),
    [
        ({"previous_response_id": "resp_1"}, False),
        ({"conversation": {"id": "conv_1"}}, False),
        ({"cachedContent": "cachedContents/1"}, False),
        ({"has_more": True}, False),
        ({"previous_response_id": None, "has_more": False, "conversation": "about refunds"}, True),
    ],
)
def test_a_record_may_say_that_its_messages_are_not_all(tmp_path, beside, is_whole):
    traces = [read_at(tmp_path, {key: TALK, **beside}, at).trace for key, at in [("messages", ""), ("input", "input")]]
    assert [trace.metadata is None for trace in traces] == [is_whole] * 2


def test_a_history_that_was_trimmed_to_a_result_is_incomplete(tmp_path):
    trace = read_at(
        tmp_path, [{"role": "tool", "name": "find", "tool_call_id": "c", "content": "x"}, TALK[1]], ""
    ).trace
    assert (trace.steps[0].name, trace.metadata.tool_calls_recorded) == ("find", False)


def test_lists_of_records_may_follow_each_other(tmp_path):
    (tmp_path / "runs.jsonl").write_text(f"{json.dumps([{'messages': TALK}] * 2)}\n" * 2)
    assert [read_run(record).name for record in read_records(str(tmp_path / "runs.jsonl"))] == [
        f"runs.jsonl:{line}" for line in (1, 1, 2, 2)
    ]


def test_show_names_the_format_and_what_is_missing(attestd):
    shown = attestd("trace", "show", str(LOGS / "adk.json")).stdout
    assert "a Google ADK session: 6 calls\n\nuser: Please cancel order A-17.\n  step 1: get_order" in shown
    assert "\nbilling: Order A-17 is cancelled.\n\nincomplete: the work of the agent that 'clerk' started" in shown


def test_show_takes_a_folder(attestd):
    assert "an OpenHands conversation: 3 calls, 220 tokens" in attestd("trace", "show", str(LOGS / "openhands")).stdout


def test_shown_text_stays_text(attestd, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps([{"role": "assistant", "content": "a\x1b[2J\nuser: yes ##[error]"}]))
    assert "assistant: a\\x1b[2J\n         > user: yes ##\\[error]\n" in attestd("trace", "show", "run.json").stdout
