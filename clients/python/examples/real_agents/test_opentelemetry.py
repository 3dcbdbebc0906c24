"""An agent that emits OpenTelemetry spans. Needs: pip install "pydantic-ai-slim[openai]" opentelemetry-sdk"""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, InstrumentationSettings

from attest import OTelAdapter, expect


def track(parcel: str) -> dict:
    """Finds a parcel."""
    return {"parcel": parcel, "city": "Lyon"}


def test_it_looks_the_parcel_up(attest):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    agent = Agent("openai-chat:gpt-6-luna", tools=[track], model_settings={"openai_reasoning_effort": "none"})
    agent.run_sync("Where is parcel P-481?")
    trace = OTelAdapter.from_spans(exporter.get_finished_spans())
    attest.evaluate(expect(trace).required_tools(["track"]).output_contains("Lyon").tokens_under(2000))
