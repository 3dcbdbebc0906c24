from refund_desk import desk  # an ordinary Pydantic AI agent

from attest import expect, watch


def test_asks_before_it_refunds(attest):
    with watch(replay=True) as run:
        asked = desk.run_sync("Refund order A-17, please.")
        desk.run_sync("Yes, go ahead.", message_history=asked.all_messages())

    attest.evaluate(
        expect(run)
        .tools_called_in_order(["find_order", "refund"])
        .confirmed(["refund"], "(?i)yes")
        .grounded(["order_id", "euros"])
        .cost_under(0.01)
    )
