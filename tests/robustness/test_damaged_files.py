"""Faults that fuzzing found in replies, fixtures and approved files."""

import io
import json

import pytest

from attestd.approval.of_test import approved_for_test
from attestd.bulk.checking import check_record
from attestd.bulk.suite import suite_from
from attestd.files import FileProblem
from attestd.runs.case_file import CaseFile, read_cases
from attestd.traces.records import values_in
from attestd.traffic.fixture import decode_fixture
from attestd.traffic.watch import UnusableRecording
from attestd.wire.values import encode
from tests.approval.test_worlds import TRACE
from tests.traffic.scripted import USAGE, ask, chat, recorded, replaying, send
from tests.world.support import shop


def approved(spec, top="", approve=()):
    text = f"{{version: 1, {top}assertions: [{{type: content, spec: {spec}}}]}}"
    return approved_for_test("it.yaml", text, "approve", approve)


@pytest.mark.parametrize("count", [2**64 - 1, 10**400, 1e308], ids=["unsigned -1", "long", "float"])
def test_an_impossible_token_count_leaves_the_cost_unknown(count):
    content = recorded((ask("a"), chat("b") | {"usage": USAGE | {"completion_tokens": count}}))
    assert decode_fixture(content, "it").exchanges[0].cost_usd is None


def test_a_deeply_nested_event_is_a_gap():
    event = f'data: {{"choices": [], "deep": {"[" * 600}{"]" * 600}}}\n\n'
    send(watch := replaying(recorded((ask("a"), event + chat("b", size=1)))), ask("a"))
    assert watch.trace().metadata.recording_gaps


def test_an_impossible_time_in_a_fixture_is_refused():
    fixture = json.loads(recorded((ask("a"), chat("b"))))
    fixture["exchanges"][0]["ended_ms"] = 10**400
    with pytest.raises(FileProblem, match=r"exchanges\[0\].ended_ms"):
        decode_fixture(json.dumps(fixture).encode(), "it")


def test_a_deeply_nested_reply_in_a_fixture_is_refused():
    with pytest.raises(FileProblem, match="nested too deeply"):
        decode_fixture(recorded((ask("a"), chat("b"))).replace(b'"stop"', b"[" * 600 + b"]" * 600), "it")


def test_a_key_that_is_no_string_in_a_worlds_schema_is_named():
    with pytest.raises(FileProblem, match="/schema/None: is a key that is not a string"):
        shop(more="  carts: {path: /carts, routes: [create], schema: {type: object, null}}\n")


def test_an_unreadable_input_spoils_only_its_own_record():
    suite = suite_from({"assertions": [{"type": "trace", "spec": {"check": "no_duplicates"}}]})
    [record] = values_in("a.json", io.BytesIO(b'{"trace_id": "t", "input": {"n": 1e999}, "output": {"message": "a"}}'))
    assert "out of range" in check_record(suite, record, keep_trace=False).problem


@pytest.mark.parametrize("value", [".nan", "-.inf", r'"\ud83d"'])
def test_an_approved_value_that_json_would_change_is_refused(value):
    [only] = approved(f"{{value: {value}}}").specs
    assert only.spec["problem"].startswith("it.yaml:1: assertions[0].spec: holds NaN")


def test_approved_keys_and_escapes_are_read_as_json_has_them():
    assert json.loads(encode(approved(r'{a: {null: "\ud83d\ude00"}}').specs))[0]["spec"] == {"a": {"null": "😀"}}
    assert read_cases(CaseFile("a.yaml", json.dumps([{"id": "😀"}]).encode())).cases[0].id == "😀"


def test_approving_keeps_the_description_of_a_file_that_is_laid_out_afresh():
    assert "\ndescription: Agreed with Ann\n" in approved("{}", "description: Agreed with Ann, ", [TRACE]).text


def test_a_json_list_is_not_taken_for_cut_off_json_lines():
    with pytest.raises(FileProblem, match=r"a\.jsonl:1: .*each line holds one whole value"):
        read_cases(CaseFile("a.jsonl", b'[\n  {"id": "a"}\n]\n'))


@pytest.mark.parametrize(
    "reply", [chat("a long answer", size=1), json.dumps(chat("an answer"))], ids=["stream", "whole"]
)
def test_a_reply_that_a_clean_hang_up_cut_off_is_not_recorded(reply):
    with pytest.raises(UnusableRecording, match="model call 1 did not finish"):
        recorded((ask("a"), reply[: len(reply) // 2]))
    retried = recorded((ask("a"), reply[: len(reply) // 2]), (ask("a"), reply))
    assert len(decode_fixture(retried, "it").exchanges) == 1
