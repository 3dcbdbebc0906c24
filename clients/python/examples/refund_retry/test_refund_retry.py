"""`pytest` passes both tests. `pytest --attest-faults` shows that without a key, a lost reply leads to two refunds."""

from pathlib import Path

import pytest
from refund_agent import refund_agent

from attest import expect


@pytest.mark.parametrize("use_key", [False, True], ids=["no_key", "with_key"])
def test_refunds_once(attest, attest_world, use_key):
    attest_world(Path(__file__).with_name("shop.world.yaml"))
    run = refund_agent("A-17", use_key)
    attest.evaluate(expect(run).world().count("refunds", equals=1, order_id="A-17"))
