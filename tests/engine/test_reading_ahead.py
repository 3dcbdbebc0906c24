"""On stdio the worker reads requests itself. However the input is cut, each request gets one reply, in order."""

import select

import psutil
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.daemon.support import eventually
from tests.support.engine import batch_params, outcome, request_line
from tests.support.traces import run, says

PLUGIN = "plugin", {"plugin_id": "tone"}
# Each kind of line, and what its reply says. The worker answers only the first by itself.
KINDS = {
    "pass": lambda number: request_line("evaluate_batch", batch_params(run(), says("lyon")), number),
    "missing_evidence": lambda number: request_line("evaluate_batch", batch_params(run(), PLUGIN), number),
    1001: lambda number: request_line("evaluate_batch", batch_params({}), number),
    -32601: lambda number: request_line("dance", {}, number),
    None: lambda number: b" \r\n",
}


def gist(reply):
    return reply["id"], reply["error"]["code"] if "error" in reply else outcome(reply["result"]["results"][0])


@settings(max_examples=150)
@given(st.lists(st.sampled_from(list(KINDS)), max_size=5), st.data())
def test_replies_do_not_depend_on_how_the_input_is_cut(shared_engine, kinds, data):
    kinds = [*kinds, "pass"]
    text = b"".join(KINDS[kind](number) for number, kind in enumerate(kinds))
    line_ends = [index + 1 for index, byte in enumerate(text) if byte == ord("\n")]
    cuts = sorted({len(text), *data.draw(st.lists(st.sampled_from(line_ends) | st.integers(1, len(text))))})
    replies, sent = [], 0
    for cut in cuts:
        shared_engine.send(text[sent:cut])
        sent = cut
        due = sum(kind is not None for kind in kinds[: text.count(b"\n", 0, cut)])
        replies += [gist(shared_engine.receive()) for _ in range(due - len(replies))]
    assert replies == [(number, kind) for number, kind in enumerate(kinds) if kind is not None]


def test_the_session_counts_the_batches_that_its_worker_answered(start_engine):
    engine = start_engine()
    for _ in range(3):
        engine.rows(run(), says("lyon"), says("paris"))
    assert engine.result("shutdown")["assertions_evaluated"] == 6


def test_a_worker_that_is_killed_between_requests_is_replaced(start_engine):
    engine = start_engine()
    for _ in range(3):
        assert engine.outcomes(run(), says("lyon")) == ["pass"]
        [worker] = psutil.Process(engine.process.pid).children()
        worker.kill()
    assert engine.result("shutdown")["assertions_evaluated"] == 3


def test_a_dying_worker_does_not_take_the_next_request_with_it(start_engine):
    engine, line = start_engine(), KINDS["pass"](1)
    for _ in range(4):
        [worker] = psutil.Process(engine.process.pid).children()
        eventually(lambda worker=worker: worker.status() == psutil.STATUS_SLEEPING)
        worker.nice(19)  # so that the request comes before it has died
        worker.kill()
        engine.send(line)
        assert select.select([engine.reader], [], [], 30)[0]
        assert gist(engine.receive()) == (1, "pass")


def test_a_long_reply_is_whole_although_the_worker_dies_while_it_is_sent(start_engine):
    engine = start_engine()
    [worker] = psutil.Process(engine.process.pid).children()
    engine.send(request_line("evaluate_batch", batch_params(run(), *[says("paris")] * 10_000)))
    select.select([engine.reader], [], [])
    worker.kill()
    engine.send(KINDS["pass"](2))
    assert len(engine.receive()["result"]["results"]) == 10_000
    assert gist(engine.receive()) == (2, "pass")
