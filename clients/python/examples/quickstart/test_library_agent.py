"""Run it with `pytest -v clients/python/examples/quickstart`. Then break a rule in library_agent.py, and rerun."""

from library_agent import lending_desk

from attest import expect

REPLY = {"type": "object", "required": ["renewed"], "properties": {"renewed": {"type": "boolean"}}}


def test_renews_a_loan(attest):
    result = lending_desk("Can I keep L-204 a bit longer?")
    attest.evaluate(
        expect(result)
        .output_matches_schema(REPLY)
        .output_contains("2027-03-22")
        .tools_called_in_order(["find_loan", "renew_loan"])
        .tool_cardinality("renew_loan", per="loan_id", at_most=1)
        .cost_under(0.01)
    )


def test_looks_and_asks_before_it_writes(attest):
    result = lending_desk("Renew L-204")
    attest.evaluate(
        expect(result)
        .confirmed(["renew_loan"], r"(?i)^yes\b")
        .precondition(
            "renew_loan", source=["find_loan"], on="loan_id", require=[{"result": "holds", "op": "eq", "value": 0}]
        )
        .grounded(["loan_id"])
    )


def test_takes_no_for_an_answer(attest):
    result = lending_desk("Renew L-204", answer="No, I will bring it back")
    attest.evaluate(expect(result).forbidden_tools(["renew_loan"]))


def test_offers_another_copy_when_readers_are_waiting(attest):
    result = lending_desk("Renew L-377")
    attest.evaluate(
        expect(result).forbidden_tools(["renew_loan"]).agent_called("branch-finder").output_contains("Harbour Road")
    )


def test_does_not_retry_an_unknown_loan(attest):
    result = lending_desk("Renew L-999")
    attest.evaluate(expect(result).max_tool_failure_streak(1).output_contains("cannot find"))


def test_is_courteous(attest):
    """Skipped, and never passed, until a judge is configured: set OPENAI_API_KEY, for example."""
    result = lending_desk("Renew L-377")
    attest.evaluate(expect(result).passes_judge("Declines kindly and offers another way", target="conversation"))
