import asyncio
import copy

import pytest

from attest.adapters.google_adk import GoogleADKAdapter
from tests.adapters.refunds import REPLIES, assert_refund_run, calls, needs, refund, rule, script
from tests.support.provider import Verbatim

agents = needs("google.adk.agents")
runners = needs("google.adk.runners")


@pytest.fixture
def make_agent(server, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "scripted")
    model = needs("google.adk.models").Gemini(model="gemini-test", base_url=server.url)
    return lambda name, **options: agents.LlmAgent(name=name, model=model, **options)


def replies(part):
    reply = copy.deepcopy(REPLIES["gemini"][0])
    reply["candidates"][0]["content"]["parts"] = [part]
    return Verbatim(reply)


def asks(name, **args):
    return replies({"functionCall": {"name": name, "args": args}})


def converse(agent, *messages, gives_agent=True):
    """The trace of the last turn, and one made of the session's events."""

    async def turns():
        runner = runners.InMemoryRunner(agent, app_name="shop")
        ids = {"app_name": "shop", "user_id": "u", "session_id": "s"}
        await runner.session_service.create_session(**ids)
        for message in messages:
            trace = await GoogleADKAdapter().capture_async(runner, "u", "s", message)
        events = (await runner.session_service.get_session(**ids)).events
        return trace, GoogleADKAdapter.from_events(events, agent=agent if gives_agent else None)

    return asyncio.run(turns())


def test_a_session(server, make_agent, shared_engine):
    server.play(replies({"text": "Shall I?"}), *script("gemini"))
    last_turn, whole = converse(make_agent("support", tools=[refund]), "Refund order A7", "yes")
    assert_refund_run(shared_engine, last_turn)
    assert_refund_run(shared_engine, whole, total_tokens=45)
    assert (last_turn.agent_id, last_turn.conversation_id) == ("support", "s")


def test_a_transfer_and_a_failed_call(server, make_agent):
    server.play(asks("transfer_to_agent", agent_name="billing"), asks("refund"), replies({"text": "Sorry"}))
    trace, _ = converse(make_agent("support", sub_agents=[make_agent("billing", tools=[refund])]), "Refund")
    assert [(handoff.from_agent, handoff.to_agent) for handoff in trace.handoffs] == [("support", "billing")]
    assert [(call.name, call.agent_id, bool(call.error)) for call in calls(trace)] == [
        ("transfer_to_agent", "support", False),
        ("refund", "billing", True),
    ]


def test_only_a_captured_turn_shows_the_inside_of_an_agent_tool(server, make_agent, shared_engine):
    agent_tool = needs("google.adk.tools.agent_tool").AgentTool
    billing = make_agent("billing", tools=[refund])

    def verdicts(tool, *messages):
        server.play(asks("billing", request="Refund A7"), *script("gemini"))
        traces = converse(make_agent("support", tools=[tool]), *messages)
        return [shared_engine.outcomes(each.to_dict(), rule("forbidden_tools", tools=["refund"]))[0] for each in traces]

    assert verdicts(agent_tool(billing), "Refund") == ["hard_fail", "missing_evidence"]
    assert verdicts(agent_tool(billing), "Refund", "Thanks") == ["missing_evidence"] * 2
    assert verdicts(agent_tool(billing, include_plugins=False), "Refund") == ["missing_evidence"] * 2


def test_without_the_agent_any_tool_may_be_one(server, make_agent, shared_engine):
    server.play(*script("gemini"))
    _, whole = converse(make_agent("support", tools=[refund]), "Refund order A7", gives_agent=False)
    rules = [rule("forbidden_tools", tools=["mail"]), rule("required_tools", tools=["refund"])]
    assert shared_engine.outcomes(whole.to_dict(), *rules) == ["missing_evidence", "pass"]
    assert "agent=" in whole.metadata.recording_gaps[0].remedy
