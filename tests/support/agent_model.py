"""A scripted model for agents: tool calls and streams, in OpenAI's two APIs, Anthropic's and Gemini's.

with AgentModel(Reply(calls=[("lookup", {"order_id": "A-17"})]), Reply("It cost 40 euros.")) as model:
    run_agent(base_url=model.url)
trace_of(model.exchanges)

The request's path picks the API, and the request says whether the reply is streamed. As a program, for tests in other
languages, it prints its URL and serves until stdin closes. POST a list of Reply's fields to /script to play them:

python -m tests.support.agent_model
"""

import itertools
import json
import sys
import time
from dataclasses import dataclass, field, replace

from attestd.traces.traffic import api_of
from attestd.wire.exchange import Exchange
from tests.support.provider import Fail, ScriptedProvider, Step, Verbatim

_numbers = itertools.count(1)


def thirds(text):
    return [piece for n in range(3) if (piece := text[len(text) * n // 3 : len(text) * (n + 1) // 3])]


@dataclass
class Reply(Step):
    text: str = ""
    # (name, arguments) or (name, arguments, id). Text in place of the arguments goes to the tool's first parameter.
    calls: list = field(default_factory=list)
    input_tokens: int = 100
    output_tokens: int = 10

    def reply(self, request):
        api, body = api_of(request.path), request.body
        model = body.get("model") or request.path.rpartition("/")[2].partition(":")[0]
        calls = [(name, _arguments(name, given, body), *rest) for name, given, *rest in self.calls]
        response = replace(self, calls=calls).response(api, model)
        if not (body.get("stream") or "streamGenerateContent" in request.path):
            return 200, response
        if api == "chat_completions" and not body.get("stream_options", {}).get("include_usage"):
            del response["usage"]
        self.headers = {"Content-Type": "text/event-stream"}
        return 200, stream_text(api, stream_events(api, response)).encode()

    def response(self, api, model):
        number = f"{next(_numbers):08}"
        prefix = "toolu" if api == "messages" else "call"
        calls = [(*call, f"{prefix}_{number}{n}")[:3] for n, call in enumerate(self.calls)]
        return getattr(self, f"_{api}")(model, number, calls)

    def _chat_completions(self, model, number, calls):
        message = {"role": "assistant", "content": self.text or None}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
                for name, args, id in calls
            ]
        usage = {"prompt_tokens": self.input_tokens, "completion_tokens": self.output_tokens}
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [{"index": 0, "finish_reason": "tool_calls" if calls else "stop", "message": message}],
            "usage": usage | {"total_tokens": sum(usage.values())},
        }

    def _responses(self, model, number, calls):
        words = [{"type": "output_text", "text": self.text, "annotations": []}]
        items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": words}] * bool(self.text)
        for n, (name, args, id) in enumerate(calls):
            call = {"type": "function_call", "id": f"fc_{number}{n}", "call_id": id, "name": name}
            items.append(call | {"arguments": json.dumps(args)})
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": model,
            "output": [item | {"status": "completed"} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": self.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": self.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": self.input_tokens + self.output_tokens,
            },
        }

    def _messages(self, model, number, calls):
        uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for name, args, id in calls]
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": self.text}] * bool(self.text) + uses,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
        }

    def _generate_content(self, model, number, calls):
        parts = [{"text": self.text}] * bool(self.text) + [
            {"functionCall": {"name": n, "args": a}} for n, a, _ in calls
        ]
        usage = {"promptTokenCount": self.input_tokens, "candidatesTokenCount": self.output_tokens}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": usage | {"totalTokenCount": sum(usage.values())},
            "modelVersion": model,
            "responseId": number,
        }


def _arguments(name, given, body):
    if not isinstance(given, str):
        return given
    if "tools" not in body:  # Anthropic's threads send them only once
        return {"request": given}
    tools = [each for tool in body["tools"] for each in tool.get("functionDeclarations", [tool.get("function", tool)])]
    [tool] = [tool for tool in tools if tool["name"] == name]
    schema = next(value for value in tool.values() if isinstance(value, dict) and "properties" in value)
    return {next(iter(schema["properties"])): given}


def stream_events(api, response, split=thirds):
    """The events in which the API would send the response. `split` cuts a text into pieces."""
    return list(_STREAMS[api](response, split))


def stream_text(api, events):
    lines = [f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n" for event in events]
    return "".join(lines) + "data: [DONE]\n\n" * (api == "chat_completions")


def _chat_events(response, split):
    head = {name: response[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    for choice in response["choices"]:
        message = choice["message"]
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in split(message["content"] or ""))]
        for index, call in enumerate(message.get("tool_calls", ())):
            pieces = [{"function": {"arguments": piece}} for piece in split(call["function"]["arguments"])]
            opening = call | {"function": call["function"] | {"arguments": ""}}
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in [opening, *pieces]]
        for delta, reason in [*((delta, None) for delta in deltas), ({}, choice["finish_reason"])]:
            yield head | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": reason}]}
    if "usage" in response:
        yield head | {"choices": [], "usage": response["usage"]}


def _responses_events(response, split):
    numbers = itertools.count()

    def event(kind, **members):
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **members}

    yield event("created", response=response | {"status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield event("output_item.added", output_index=index, item=item | empty | {"status": "in_progress"})
        if item["type"] == "message":
            [part], place = item["content"], place | {"content_index": 0}
            yield event("content_part.added", **place, part=part | {"text": ""})
            yield from (event("output_text.delta", **place, delta=piece, logprobs=[]) for piece in split(part["text"]))
            yield event("output_text.done", **place, text=part["text"], logprobs=[])
            yield event("content_part.done", **place, part=part)
        else:
            yield from (event("function_call_arguments.delta", **place, delta=p) for p in split(item["arguments"]))
            yield event("function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event("completed", response=response)


def _anthropic_events(response, split):
    usage = response["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": response | opening}
    for index, block in enumerate(response["content"]):
        if "input" in block:
            empty, kind, member, text = {"input": {}}, "input_json", "partial_json", json.dumps(block["input"])
        else:
            kind = member = block["type"]
            empty, text = {kind: ""}, block[kind]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in split(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", member: piece}}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _gemini_events(response, split):
    [candidate] = response["candidates"]
    parts = [
        piece
        for part in candidate["content"]["parts"]
        for piece in ([part | {"text": text} for text in split(part["text"])] if "text" in part else [part])
    ]
    for part in parts[:-1]:
        so_far = {"promptTokenCount": response["usageMetadata"]["promptTokenCount"]}
        yield response | {"candidates": [{"content": {"role": "model", "parts": [part]}}], "usageMetadata": so_far}
    yield response | {"candidates": [candidate | {"content": {"role": "model", "parts": parts[-1:]}}]}


_STREAMS = {
    "chat_completions": _chat_events,
    "responses": _responses_events,
    "messages": _anthropic_events,
    "generate_content": _gemini_events,
}


class AgentModel(ScriptedProvider):
    """It also keeps each exchange, as a watcher would have seen it."""

    def play(self, *script):
        """Unlike a judge's script, this one ends, so that an agent cannot loop on its last reply."""
        self.exchanges = []
        super().play(*script, Fail(400, {"message": "the script has ended"}))

    def answer(self, request):
        if request.path == "/script":
            self.play(*(Fail(**each) if "status" in each else Reply(**each) for each in request.body))
            return Verbatim({})
        exchange = Exchange(request.path, request.body, status=0, started_ms=time.time() * 1000)
        self.exchanges.append(exchange)
        step = super().answer(request)
        if (reply := step.reply(request)) is None:
            return step
        exchange.status, body = reply
        exchange.response, exchange.ended_ms = body.decode() if isinstance(body, bytes) else body, time.time() * 1000
        return Verbatim(body, exchange.status, headers=step.headers)


if __name__ == "__main__":
    with AgentModel() as served:
        print(served.url, flush=True)
        sys.stdin.read()
