"""An agent with a bug: `refund` returns nothing, so its model tries again."""

import json
import os
import sys

import httpx


def find_order(order_id):
    return {"order_id": order_id, "euros": 40}


def refund(order_id, euros):
    return {}


TOOLS = {"find_order": find_order, "refund": refund}


def converse(question):
    messages = [{"role": "user", "content": question}]
    while True:
        body = {"model": "gpt-4o-mini", "messages": messages}
        reply = httpx.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body).json()
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return messages
        for call in message["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def answer(question):
    return converse(question)[-1]["content"]


if __name__ == "__main__":
    print(json.dumps({"messages": converse(sys.argv[1])}))
