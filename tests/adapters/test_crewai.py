import pytest

from attest.adapters.crewai import CrewAIAdapter
from tests.adapters.refunds import ANSWER, assert_refund_run, calls, chat_call, chat_text, needs, refund, rule, said
from tests.support.agent_model import Reply

crewai = needs("crewai")


@pytest.fixture
def crew(openai_options, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    llm = crewai.LLM("openai/gpt-4.1", **openai_options)
    tools = [needs("crewai.tools").tool("refund")(refund)]
    clerk = crewai.Agent(role="clerk", goal="Refund", backstory="A clerk", llm=llm, tools=tools)
    return crewai.Crew(
        agents=[clerk], tasks=[crewai.Task(description="Refund A7", expected_output="A line", agent=clerk)]
    )


def kick_off(crew):
    with CrewAIAdapter().capture() as capture:
        capture.trace_from_crew_output(crew.kickoff(), crew)
    return capture.trace


def test_a_crew(server, crew, shared_engine):
    for _ in range(2):  # a crew's own token count goes on growing
        server.play(chat_call("A7"), chat_text(ANSWER))
        trace = kick_off(crew)
        assert_refund_run(shared_engine, trace, conversation=False)
    assert (said(trace), trace.input["description"]) == (["Refund A7", ANSWER], "Refund A7")
    assert (calls(trace)[0].agent_id, trace.metadata.model) == ("clerk", "gpt-4.1")


def test_failed_and_unknown_tools(server, crew):
    server.play(chat_call("B1"), chat_call("A7", "invented"), chat_text("Sorry"))
    assert [(call.name, bool(call.error)) for call in calls(kick_off(crew))] == [("refund", True), ("invented", True)]


def test_an_output_alone_hides_the_calls(server, crew, shared_engine):
    server.play(chat_call("A7"), chat_text(ANSWER))
    output = crew.kickoff()
    with CrewAIAdapter().capture() as capture:
        trace = capture.trace_from_crew_output(output, crew)
    assert (trace.output["message"], trace.metadata.total_tokens) == (ANSWER, 30)
    assert shared_engine.outcomes(trace.to_dict(), rule("forbidden_tools", tools=["refund"])) == ["missing_evidence"]


def test_a_coworkers_calls_are_under_the_delegation(server, crew):
    [clerk] = crew.agents
    boss = crewai.Agent(role="boss", goal="Manage", backstory="A boss", llm=clerk.llm, allow_delegation=True)
    team = crewai.Crew(
        agents=[boss, clerk], tasks=[crewai.Task(description="Go", expected_output="A line", agent=boss)]
    )
    brief = {"task": "Refund A7", "context": "None", "coworker": "Clerk"}
    both = Reply(calls=[("refund", {"order": "A7"}), ("refund", {"order": "B1"})])
    server.play(Reply(calls=[("delegate_work_to_coworker", brief)]), both, chat_text("Done"), chat_text(ANSWER))
    [delegation] = calls(kick_off(team))
    first, second = calls(delegation.sub_trace)
    assert (delegation.sub_trace.agent_id, first.name) == ("clerk", "refund")
    assert first.reply_id == second.reply_id is not None
