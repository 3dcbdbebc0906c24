"""A tool loop on the OpenAI SDK. Needs: pip install openai"""

import json

from openai import OpenAI

from attest import OpenAIAdapter, expect

PARAMETERS = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}
TOOLS = [{"type": "function", "function": {"name": "track", "parameters": PARAMETERS}}]


def track(parcel):
    return {"parcel": parcel, "city": "Lyon"}


def answer(question):
    client, messages, responses = OpenAI(), [{"role": "user", "content": question}], []
    while True:
        response = client.chat.completions.create(
            model="gpt-6-luna", reasoning_effort="none", messages=messages, tools=TOOLS
        )
        reply = response.choices[0].message
        if not reply.tool_calls:
            return OpenAIAdapter().trace_from_response(response, messages, earlier_responses=responses)
        responses.append(response)
        messages.append(reply)
        for call in reply.tool_calls:
            result = track(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def test_it_looks_the_parcel_up(attest):
    trace = answer("Where is parcel P-481?")
    attest.evaluate(
        expect(trace).tool_arg_satisfies("track", "parcel", "eq", "P-481").output_contains("Lyon").tokens_under(2000)
    )
