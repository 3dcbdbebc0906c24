"""A small agent on the OpenAI SDK, and the scripted model that it talks to."""

import json

from tests.support.agent_model import Reply

KEY = "own-key-5f1c09d2b7e84a36"
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]


def refund_script(request):
    """It looks up the order that the user names, and then answers."""
    last = request.body["messages"][-1]
    if last["role"] == "user":
        return Reply(calls=[("lookup", {"order": last["content"]})])
    return Reply(f"Refunded {json.loads(last['content'])['order']}.")


def ask(order, **more):
    return {"model": "gpt-4.1", "messages": [{"role": "user", "content": order}], "tools": TOOLS, **more}


def _go_on(request, message):
    request["messages"].append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or ():
        request["messages"].append({"role": "tool", "tool_call_id": call.id, "content": call.function.arguments})
    return bool(message.tool_calls)


def agent(client, order="A-17"):
    request = ask(order)
    while _go_on(request, message := client.chat.completions.create(**request).choices[0].message):
        pass
    return message.content


async def async_agent(client, order="A-17"):
    request = ask(order)
    while _go_on(request, message := (await client.chat.completions.create(**request)).choices[0].message):
        pass
    return message.content


def orders(run):
    return [step.args["order"] for step in run.trace.steps if step.type == "tool_call"]


def gaps(run):
    return " ".join(gap.cause for gap in run.trace.metadata.recording_gaps or ())
