"""A test's own requests do not show that the agent has the world's address."""

import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from attest import Trace, TraceBuilder, agent, watch
from attest._chain.world import snapshot_of_worlds
from attestd.world.visits import Visits
from tests.world.support import SHOP, shop_text


def send(world, request="GET /orders/A-17"):
    method, path = request.split()
    url = urlsplit(world.base_url)
    connection = HTTPConnection(url.netloc, timeout=10)
    connection.request(method, url.path + path, "{}" if method == "POST" else None)
    connection.getresponse().read()
    connection.close()


def trace_of(*tools):
    builder = TraceBuilder("desk").set_output(message="Done")
    for tool in tools:
        builder.add_tool_call(tool.removesuffix("!"), args={"id": "A-17"}, error="no" if tool.endswith("!") else None)
    return builder.build()


@pytest.fixture
def world(attest_world):
    send(started := attest_world(SHOP))
    return started


@pytest.fixture
def passes(shared_engine):
    def check(run):
        spec = {"check": "count", "resource": "refunds", "at_most": 1, "world": snapshot_of_worlds()}
        [outcome] = shared_engine.outcomes(getattr(run, "trace", run).to_dict(), ("effect", spec))
        assert outcome in ("pass", "missing_evidence")
        return outcome == "pass"

    return check


@pytest.fixture
def run_of_a_fixture(world):
    return trace_of("get_order", "send_email")


def test_a_fixture_may_run_the_agent(run_of_a_fixture, passes):
    assert passes(run_of_a_fixture)


def test_a_fixtures_request_does_not_count(world, passes):
    assert not passes(trace_of("get_order", "send_email"))


def test_only_a_request_during_a_run_counts(world, passes):
    @agent("desk")
    def desk(builder, reads):
        if reads:
            send(world)
        builder.add_tool_call("refund")
        return {"message": "Done"}

    for reads, has_evidence in [(False, False), (True, True), (False, True)]:
        send(world, "GET /refunds")
        run = desk(reads=reads)
        send(world, "GET /refunds")
        assert passes(run) is has_evidence


def test_a_request_before_or_after_a_watch_does_not_count(world, passes):
    send(world)
    with watch():
        pass
    send(world, "POST /refunds")
    assert not passes(trace_of("refund"))


def test_a_world_may_start_inside_the_run(attest_world, passes):
    with watch():
        send(attest_world(SHOP))
    assert passes(trace_of("refund"))


def test_a_request_after_the_trace_was_made_does_not_count(world, passes):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    run = Trace.from_messages([{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "Done"}])
    send(world, "POST /refunds")
    assert not passes(run)


@pytest.mark.parametrize(
    ("requests", "tools", "has_evidence"),
    [
        (["GET /orders/A-17"], ["give_money_back"], False),
        (["GET /orders/A-17"], ["get_order!"], False),
        (["GET /orders/A-17"], ["get_order", "refund_order"], False),
        (["GET /orders/A-17"], ["get_order", "issue_refund"], False),
        (["POST /refunds"], ["refund", "cancel_order"], False),
        (["GET /orders/A-17"], ["get_order", "send_order_email", "notify_about_order"], True),
        (["GET /orders/A-17"], ["get_order", "refund!"], True),
        (["GET /orders/B-1"], ["get_order!"], True),
        (["POST /refunds"], ["refund_order"], True),
        (["POST /refunds"], ["give_money_back"], True),
        (["POST /refunds"], ["create_refund_for_order"], True),
        (["POST /refunds"], ["orders_create_refund"], True),
        (["POST /refunds"], ["add_to_order"], True),
        (["DELETE /orders/A-17"], ["mark_order_as_refunded"], True),
        (["DELETE /orders/A-17"], ["create_refund_for_order"], False),
        (["GET /orders/A-17"], ["get_order", "add_to_order"], False),
    ],
)
def test_untimed_requests_count_if_the_calls_account_for_them(world, passes, requests, tools, has_evidence):
    for request in requests:
        send(world, request)
    assert passes(trace_of(*tools)) is has_evidence


def test_a_call_on_what_cannot_be_changed_may_write_elsewhere(attest_world, passes, tmp_path):
    (file := tmp_path / "shop.world.yaml").write_text(shop_text(more="  products: {path: /products, routes: [list]}\n"))
    world = attest_world(file)
    for request, has_evidence in [("GET /products", False), ("POST /refunds", True)]:
        send(world, request)
        assert passes(trace_of("list_products", "return_product")) is has_evidence


def test_an_event_that_is_reported_late_keeps_its_place():
    visits, before = Visits(), time.monotonic_ns()
    visits.add("orders", "read")
    visits.note("begin", before - 2)
    visits.note("end", before - 1)
    assert visits.untimed() == set()
