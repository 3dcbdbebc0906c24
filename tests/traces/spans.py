"""Short ways to write OTLP spans. Times are in milliseconds."""

import json

from attestd.traces.otlp.spans import write_attributes

TRACE_ID = "5b8efff798038103d269b633813fc60c"
_EPOCH_MS = 1_790_000_000_000


def span(number, parent, attributes, start=None, end=None, **members):
    start = number if start is None else start
    return {
        "traceId": TRACE_ID,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str((_EPOCH_MS + start) * 10**6),
        "endTimeUnixNano": str((_EPOCH_MS + (start + 1 if end is None else end)) * 10**6),
        "attributes": write_attributes(attributes),
        **members,
    }


def agent(number, parent=None, name="support", more=(), end=900_000, **members):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **dict(more)}
    return span(number, parent, attributes, end=end, **members)


def chat(number, parent, prompt=None, reply=None, tokens=(10, 5), more=(), **members):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.input.messages": prompt and json.dumps(prompt),
        "gen_ai.output.messages": reply and json.dumps([reply]),
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
    }
    return span(number, parent, attributes | dict(more), **members)


def tool(number, parent, name, args=None, result=None, call_id=None, **members):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": None if args is None else json.dumps(args),
        "gen_ai.tool.call.result": None if result is None else json.dumps(result),
    }
    return span(number, parent, attributes, **members)


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(call_id, name, args):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": name, "arguments": args}]}


def answers(call_id, result):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": result}]}


def export(spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def refund_run():
    history = [says("user", "Refund order A7"), says("assistant", "Shall I?"), says("user", "yes")]
    request = asks("c1", "refund", {"order": "A7"})
    return [
        agent(1, end=40, more={"gen_ai.conversation.id": "chat-9"}),
        chat(2, 1, history, request),
        tool(3, 1, "refund", {"order": "A7"}, {"eur": 12}, "c1"),
        chat(4, 1, [*history, request, answers("c1", {"eur": 12})], says("assistant", "Refunded 12 euros")),
    ]
