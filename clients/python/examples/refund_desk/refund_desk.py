"""An ordinary Pydantic AI agent. It knows nothing of Attest."""

from pydantic_ai import Agent

desk = Agent("openai:gpt-6-luna", instructions="You handle refunds. Look the order up, and ask before you refund it.")


@desk.tool_plain
def find_order(order_id: str) -> dict:
    """An order's item and price."""
    return {"order_id": order_id, "item": "kettle", "euros": 40}


@desk.tool_plain
def refund(order_id: str, euros: int) -> str:
    """Pays the customer back."""
    return f"{euros} euros are on their way"
