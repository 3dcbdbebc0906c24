import json

from hypothesis import given
from hypothesis import strategies as st

from attestd.server.framing import LineSplitter
from attestd.wire.requests import Request, Unreadable, read_request
from tests.support.engine import batch_params, request_line
from tests.support.json_values import json_values
from tests.support.traces import call, run, says

LIMIT = 12


@given(st.lists(st.text("ab \r", max_size=2 * LIMIT)), st.integers(1, 40))
def test_lines_do_not_depend_on_how_bytes_arrive(lines, size):
    stream = "\n".join(lines).encode()
    splitter = LineSplitter(LIMIT)
    chunks = [*(stream[start : start + size] for start in range(0, len(stream), size)), b""]
    found = [line for chunk in chunks for line in splitter.feed(chunk)]

    expected = [None if len(line.removesuffix("\r")) > LIMIT else line.encode() for line in lines]
    assert [None if isinstance(line, Unreadable) else bytes(line).removesuffix(b"\n") for line in found] == [
        line for line in expected if line is None or line.strip()
    ]


@given(st.data())
def test_a_damaged_request_is_read_or_refused(data):
    line = bytearray(request_line("evaluate_batch", batch_params(run("é", call("f", {"n": 1.5})), says("x"))))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(line)))
        pieces = st.binary(max_size=3) | st.sampled_from([b"NaN", b"\\ud800", b"1e999", b'"', b"[", b"null"])
        line[at : at + data.draw(st.integers(0, 9))] = data.draw(pieces)
    assert isinstance(read_request(bytes(line)), Request | Unreadable)


@given(json_values, st.integers() | st.text(), st.booleans())
def test_the_id_of_a_broken_line_is_found_at_either_end(params, request_id, first):
    members = [
        f'"id": {json.dumps(request_id)}',
        '"jsonrpc": "2.0"',
        f'"params": {{"id": 0, "x": {json.dumps(params)} oops}}',
    ]
    refused = read_request(("{" + ", ".join(members if first else members[::-1]) + "}").encode())
    assert (refused.refusal.code, refused.id) == (-32700, request_id)
