"""A LangGraph agent. Needs: pip install langchain langchain-openai"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from attest import LangChainAdapter, expect


def track(parcel: str) -> dict:
    """Finds a parcel."""
    return {"parcel": parcel, "city": "Lyon"}


def test_it_looks_the_parcel_up(attest):
    model = ChatOpenAI(model="gpt-6-luna", reasoning_effort="none", use_responses_api=False)
    graph, adapter = create_agent(model, [track]), LangChainAdapter()
    with adapter.capture() as handler:
        graph.invoke({"messages": [("user", "Where is parcel P-481?")]}, {"callbacks": [handler]})
    attest.evaluate(expect(adapter.trace).required_tools(["track"]).max_tool_failure_streak(0).output_contains("Lyon"))
