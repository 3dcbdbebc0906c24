"""A refund agent that tries again after a failure. Its decisions are scripted, so that it needs no model."""

import os
import uuid

import httpx

from attest import agent


def call_shop(builder, tool, method, path, **options):
    for _ in range(3):
        try:
            reply = httpx.request(method, os.environ["SHOP_URL"] + path, timeout=1, **options).raise_for_status()
        except httpx.HTTPError as error:
            builder.add_tool_call(tool, args={"path": path}, error=error)
        else:
            builder.add_tool_call(tool, args={"path": path}, result=reply.json())
            return reply.json()
    raise RuntimeError("the shop is down")


@agent("refunds")
def refund_agent(builder, order_id, use_key):
    order = call_shop(builder, "get_order", "GET", f"/orders/{order_id}")
    # With one key for all attempts, the shop can tell a retry from a second refund.
    headers = {"Idempotency-Key": str(uuid.uuid4())} if use_key else {}
    call_shop(builder, "refund", "POST", f"/orders/{order_id}/refunds", json={"cents": order["cents"]}, headers=headers)
    return "Refunded."
