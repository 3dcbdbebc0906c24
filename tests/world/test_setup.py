"""A test's own requests do not show that the agent has the world's address."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from attest import TraceBuilder, agent, watch
from tests.world.support import SHOP


def read_order(world):
    url = urlsplit(world.base_url)
    connection = HTTPConnection(url.netloc, timeout=10)
    connection.request("GET", f"{url.path}/orders/A-17")
    assert connection.getresponse().status == 200
    connection.close()


def is_reached(world):
    return "uncalled" not in world._evidence()


@pytest.fixture
def world(attest_world):
    read_order(started := attest_world(SHOP))
    return started


@pytest.fixture
def run_of_a_fixture(world):
    return TraceBuilder("desk").set_output(message="Done").build()


def test_a_fixtures_request_does_not_count(world):
    assert not is_reached(world)
    read_order(world)
    assert is_reached(world)


def test_a_fixture_may_run_the_agent(world, run_of_a_fixture):
    assert is_reached(world)


def test_a_request_before_the_first_run_does_not_count(world):
    @agent("desk")
    def desk(builder, reads):
        if reads:
            read_order(world)
        return {"message": "Done"}

    read_order(world)
    assert [desk(reads=reads) and is_reached(world) for reads in (False, True, False)] == [False, True, True]


def test_a_request_before_a_watch_does_not_count(world):
    read_order(world)
    with watch():
        assert not is_reached(world)
