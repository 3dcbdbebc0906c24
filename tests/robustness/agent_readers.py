"""The readers behind watching, worlds, approving, cases and calibration, as in `readers.py`."""

import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from attestd.approval.of_test import approved_for_test
from attestd.bulk.checking import check_record
from attestd.bulk.suite import suite_from
from attestd.calibration.analysis import analyse
from attestd.calibration.exported import read_exported, write_exported
from attestd.calibration.label_file import read_labels
from attestd.documents import parse_document, read_document
from attestd.files import FileProblem
from attestd.runs.case_file import CaseFile, read_cases
from attestd.store.calibrations import Judge
from attestd.traces.records import values_in
from attestd.traffic.fixture import decode_fixture, encode_fixture
from attestd.traffic.watch import UnusableRecording, Watch, body_of
from attestd.wire.values import encode
from attestd.world.openapi import draft_world
from attestd.world.reading import parse_definition
from attestd.world.service import World
from attestd.world.tools import tools_of
from attestd.world.values import Unfit
from tests.approval.test_worlds import TRACE, acted
from tests.support.agent_model import Reply, stream_events
from tests.traffic import scripted
from tests.world.support import SHOP, send, shop, shop_text

_FOLDER = tempfile.TemporaryDirectory()
_URLS = {
    "chat_completions": "http://127.0.0.1:1/v1/chat/completions",
    "responses": "http://127.0.0.1:1/v1/responses",
    "messages": "http://127.0.0.1:1/v1/messages",
    "generate_content": "http://127.0.0.1:1/v1beta/models/gemini-2.5-flash:streamGenerateContent",
}
_ASKED = "Refund A-17 of ann@a.test"
_USER = [{"role": "user", "content": _ASKED}]
_REQUEST = {"model": "gpt-4.1", "messages": _USER, "input": _USER, "contents": [{"parts": [{"text": _ASKED}]}]}
_REPLY = Reply("I will tell ann@a.test", [("find", {"id": "A-17"}), ("refund", {"id": "A-17", "euros": 40})])
_SUITE = suite_from({"assertions": [{"type": "trace", "spec": {"check": "grounded", "args": ["id"]}}]})
_JUDGE = Judge("openai", "gpt-4.1", "default", "1", "f00d")
_CHANGED = acted()


def _json(*values):
    return [json.dumps(value).encode() for value in values]


def _saved(name, data):
    (path := Path(_FOLDER.name, name)).write_bytes(data)
    return path


def _value_in(data):
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    return None


def _calls(trace):
    return [step.name for step in trace.steps or () if step.type == "tool_call"]


def _as_stream(data):
    """A list stands for its events, so that damage reaches the code behind the parser."""
    with suppress(RecursionError):
        if isinstance(events := _value_in(data), list):
            return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return data


def _reply_reader(url):
    def read(data):
        """Whatever a model sends gives a trace. If it gives a fixture too, that replays with the same calls."""
        watch = Watch("run", record="all")
        scripted.live(watch, _REQUEST, body_of(_as_stream(data)), url)
        encode([trace := watch.trace(), watch.summary()])
        with suppress(UnusableRecording):
            again = scripted.replaying(encode_fixture(watch.new_fixture()))
            reply = scripted.send(again, _REQUEST, url)
            assert (reply.outcome, again.failure(), type(reply.content)) == ("replayed", None, bytes)
            assert _calls(again.trace()) == _calls(trace)

    return read


def _replies(api):
    whole = _REPLY.response(api, "gpt-4.1")
    events = _json([*stream_events(api, whole)])
    return _reply_reader(_URLS[api]), [*events * 3, *_json(whole), _as_stream(events[0])]


def read_fixture(data):
    """It is replayed, recorded again and checked."""
    with suppress(FileProblem, UnusableRecording):
        fixture = decode_fixture(data, "run.attest.json")
        decode_fixture(encode_fixture(fixture), "run.attest.json")
        recording = Watch("run", record="all", fixture=fixture)
        scripted.live(recording, _REQUEST, scripted.chat("Done"))
        recording.new_fixture()
        watch = Watch("run", record="none", fixture=fixture)
        for request in (_REQUEST, scripted.ask("And then?"), scripted.ask("Something else")):
            assert type(scripted.send(watch, request).content) is bytes
        assert watch.failure()
        encode([watch.trace(), watch.summary()])
    for record in values_in("run.attest.json", io.BytesIO(data)):
        checked = check_record(_SUITE, record, keep_trace=True)
        assert checked.problem or checked.rows


_REQUESTS = [
    ["POST /refunds", {"cents": 5, "meta": {"by": "desk"}}, "key-1"],
    ["POST /refunds", {"cents": 5, "meta": {"by": "desk"}}, "key-1"],
    ["GET /orders?status=paid&cents=4000", None, ""],
    ["PATCH /orders/A-17", {"status": "refunded", "email": None}, ""],
    ["PUT /orders/A-17", {"order_id": "A-17", "cents": 1.5}, ""],
    ["POST /orders/A-17/notes", {"text": "late"}, ""],
    ["DELETE /orders/A-18", None, ""],
]


def _serve(world, requests):
    """Every reply is JSON, and a request that is refused changes no record."""
    for line, body, key in requests:
        before = json.loads(world.snapshot())["state"]
        reply = send(world, line, body, key)
        json.loads(reply.body or "{}")
        assert reply.status < 400 or json.loads(world.snapshot())["state"] == before
    for tool in tools_of(world.definition).values():
        encode(tool.input_schema())
        with suppress(Unfit):
            world.perform(tool.call({"order_id": "A-17", "id": "1", "cents": 1}))
    json.loads(world.snapshot(with_initial=True))


def read_world(data):
    with suppress(FileProblem):
        name = "world.json" if data.startswith(b"{") else "world.yaml"
        _serve(World(parse_definition(data.decode(errors="replace"), Path(name))), _REQUESTS)


def read_world_request(data):
    """As a body, and as the end of a path."""
    text = data[:200].decode(errors="replace")
    with_body = [[line, data, key] for line, _, key in _REQUESTS]
    _serve(shop(), [*with_body, [f"GET /orders{text}", b"", ""], ["POST /refunds", {}, text]])


def read_openapi(data):
    with suppress(FileProblem):
        draft = draft_world(_saved("api.json", data))
        _serve(World(parse_definition(draft.text, Path("draft.yaml"))), _REQUESTS)


def read_approved(data):
    """It always stands for some check, and a run that is approved into it needs no second approval."""
    text = data.decode(errors="replace")
    assert encode(approved_for_test("it.yaml", text, "approve", world=_CHANGED).specs) != b"[]"
    good = "approve", [TRACE], None, (), _CHANGED, [_CHANGED]
    if new := approved_for_test("it.yaml", text, *good).text:
        assert approved_for_test("it.yaml", new, *good).text is None


def read_case_file(data):
    for name in ("cases.csv", "cases.jsonl", "cases.json", "cases.yaml"):
        with suppress(FileProblem):
            cases = read_cases(CaseFile(name, data)).cases
            assert len({case.id for case in cases}) == len(cases) > 0
            encode(cases)


def read_calibration(data):
    for name in ("labels.csv", "labels.jsonl"):
        with suppress(FileProblem):
            encode(analyse(read_labels(_saved(name, data), _JUDGE, 0.5)))
    with suppress(FileProblem):
        write_exported(path := _saved("judges.json", data), judges := read_exported(path))
        assert read_exported(path) == judges


_FAULTS = (
    "{resource: refunds, route: create, fault: 429, retry_after: 1, on_requests: [1]}",
    "{resource: orders, route: update, fault: slow, delay_ms: 5, probability: 0.5}",
)
_APPROVED = approved_for_test("it.yaml", None, "approve", [TRACE], None, (), _CHANGED, [_CHANGED]).text
_CASES = [{"id": "late", "question": "Where is it?", "kg": 2.5}, {"id": 7, "question": "Lost?", "tags": ["a"]}]
_LABELS = [{"input": f"answer {n}", "human_label": n % 2, "judge_score": n / 10} for n in range(4)]
_EXPORTED = {"judge": json.loads(encode(_JUDGE)), "labels": [["a", True, 0.5], ["b", False, 0]]}

AGENT_READERS = {
    **{f"{api} replies": _replies(api) for api in _URLS},
    "fixtures": (
        read_fixture,
        [
            scripted.recorded(
                (_REQUEST, scripted.chat(call=("find", {"id": "A-17"}), size=size)),
                (scripted.ask("And then?"), scripted.chat("Done", size=size)),
            )
            for size in (None, 9)
        ],
    ),
    "worlds": (read_world, [*_json(parse_document(shop_text(*_FAULTS), SHOP).value) * 4, SHOP.read_bytes()]),
    "world requests": (read_world_request, [*_json(*(body for _, body, _ in _REQUESTS)), b"/A-17/notes?text=%41"]),
    "descriptions": (read_openapi, _json(read_document(SHOP.with_name("shop.openapi.yaml")).value)),
    "approved files": (read_approved, [_APPROVED.encode(), *_json(parse_document(_APPROVED, SHOP).value)]),
    "cases": (
        read_case_file,
        [*_json(_CASES), b"\n".join(_json(*_CASES)), b'id,question\nlate,"Where, then?"\n7,Lost?\n', b"- {id: a}\n"],
    ),
    "calibrations": (
        read_calibration,
        [
            b"\n".join(_json(*_LABELS)),
            *_json(_LABELS[1], {"calibration_version": 1, "judges": [_EXPORTED]}),
            b"input,human_label,judge_score\n" + b"".join(b"a %d,%d,0.%d\n" % (n, n % 2, n) for n in range(40)),
        ],
    ),
}
