"""The run that every adapter records: the user agrees, the agent refunds order A7, and says so."""

import copy
import json
import os
from importlib import import_module
from pathlib import Path

import pytest

from attest.adapters.otel import OTelAdapter
from tests.support.provider import Verbatim

# For each API, a reply that asks for the refund and one that reports it. The TypeScript tests play them too.
REPLIES = json.loads(Path(__file__).with_name("replies.json").read_text())
HISTORY = [
    {"role": "user", "content": "Refund order A7"},
    {"role": "assistant", "content": "Shall I?"},
    {"role": "user", "content": "yes"},
]
ANSWER = "Refunded 12 euros"


def needs(module):
    if os.environ.get("FRAMEWORKS_REQUIRED"):
        return import_module(module)
    reason = f"{module} is installed by .ci/steps/70-frameworks.sh, in an environment of its own"
    return pytest.importorskip(module, reason=reason)


class Tracing:
    def __init__(self):
        self.exporter = needs("opentelemetry.sdk.trace.export.in_memory_span_exporter").InMemorySpanExporter()
        self.provider = needs("opentelemetry.sdk.trace").TracerProvider()
        self.provider.add_span_processor(needs("opentelemetry.sdk.trace.export").SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        self.spans = self.exporter.get_finished_spans

    def trace(self):
        return OTelAdapter.from_spans(self.spans())

    def export(self):
        """As the SDK's own OTLP encoder writes it."""
        message = needs("opentelemetry.exporter.otlp.proto.common.trace_encoder").encode_spans(self.spans())
        return needs("google.protobuf.json_format").MessageToJson(message)


def refund(order: str) -> dict:
    """Refunds an order."""
    if order != "A7":
        raise LookupError(f"no order {order}")
    return {"eur": 12}


def script(api):
    return [Verbatim(reply) for reply in REPLIES[api]]


def chat_call(order, name="refund"):
    reply = copy.deepcopy(REPLIES["chat"][0])
    call = reply["choices"][0]["message"]["tool_calls"][0]
    call.update(id=f"call-{name}-{order}", function={"name": name, "arguments": json.dumps({"order": order})})
    return Verbatim(reply)


def chat_text(text):
    reply = copy.deepcopy(REPLIES["chat"][1])
    reply["choices"][0]["message"]["content"] = text
    return Verbatim(reply)


def calls(trace):
    return [step for step in trace.steps if step.type == "tool_call"]


def said(trace):
    return [side["message"] for turn in trace.turns for side in (turn.input, turn.output) if side]


def rule(check, **spec):
    return "trace", {"check": check, **spec}


def tokens(operator, value):
    return "constraint", {"field": "metadata.total_tokens", "operator": operator, "value": value}


def assert_refund_run(engine, trace, total_tokens=30, conversation=True):
    """The verdicts on it are right, both passing and failing."""
    [call] = calls(trace)
    assert (call.name, call.args, call.error) == ("refund", {"order": "A7"}, None)
    assert "12" in json.dumps(call.result)
    assert trace.output["message"] == ANSWER
    if total_tokens == 30 and str(trace.metadata.model).startswith("gpt-4.1"):
        assert trace.metadata.cost_usd == pytest.approx((20 * 2 + 10 * 8) / 1e6)
    expected = [
        (rule("required_tools", tools=["refund"]), "pass"),
        (rule("forbidden_tools", tools=["wipe"]), "pass"),
        (rule("forbidden_tools", tools=["refund"]), "hard_fail"),
        (rule("arg_predicate", tool="refund", arg="order", op="eq", value="A7"), "pass"),
        (rule("arg_predicate", tool="refund", arg="order", op="eq", value="B1"), "hard_fail"),
        (tokens("eq", total_tokens or 0), "pass" if total_tokens else "missing_evidence"),
        (tokens("lte", 5), "hard_fail" if total_tokens else "missing_evidence"),
    ]
    if conversation:
        assert said(trace) == [*(message["content"] for message in HISTORY), ANSWER]
        expected += [
            (rule("confirmed", tools=["refund"], pattern="^yes"), "pass"),
            (rule("confirmed", tools=["refund"], pattern="^sure"), "hard_fail"),
            (rule("grounded", args=["order"]), "pass"),
        ]
    checks, verdicts = zip(*expected, strict=True)
    assert engine.outcomes(trace.to_dict(), *checks) == list(verdicts)
