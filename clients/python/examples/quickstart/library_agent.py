"""A lending-desk agent. A few rules stand in for the model, so that the example runs with no keys."""

import re
from datetime import date, timedelta

from attest import TraceBuilder, agent, delegate

LOANS = {
    "L-204": {"title": "The Left Hand of Darkness", "due": date(2027, 3, 1), "holds": 0},
    "L-377": {"title": "Invisible Cities", "due": date(2027, 3, 4), "holds": 2},
}


@agent("lending-desk")
def lending_desk(builder: TraceBuilder, request: str, answer: str = "Yes, please") -> dict[str, object]:
    """Renews the loan that `request` names, once the reader's `answer` confirms it."""
    builder.add_user_message(request)
    builder.add_llm_call("plan", args={"request": request}, result={"completion": "find the loan first"})
    builder.set_metadata(total_tokens=412, cost_usd=0.0009, latency_ms=640)

    def reply(message: str, **structured: object) -> dict[str, object]:
        builder.add_assistant_message(message)
        return {"message": message, "structured": structured}

    named = re.search(r"L-\d+", request)
    if named is None:
        return reply("Which loan is it? Its number is on your receipt.", renewed=False)
    loan_id = named[0]
    if loan_id not in LOANS:
        builder.add_tool_call("find_loan", args={"loan_id": loan_id}, error="no such loan")
        return reply(f"I cannot find loan {loan_id}.", renewed=False)
    loan = LOANS[loan_id]
    builder.add_tool_call("find_loan", args={"loan_id": loan_id}, result=loan)

    if loan["holds"]:
        with delegate("branch-finder") as finder:
            finder.set_input(title=loan["title"])
            finder.add_tool_call("search_branches", args={"title": loan["title"]}, result={"branch": "Harbour Road"})
            finder.set_output(message="Harbour Road has a copy")
        return reply("Other readers are waiting for it, but Harbour Road has a copy.", renewed=False)

    builder.add_assistant_message(f"Shall I renew {loan['title']} for three weeks?")
    builder.add_user_message(answer)
    if not answer.lower().startswith("yes"):
        return reply("I have left the loan as it is.", renewed=False)
    due = loan["due"] + timedelta(weeks=3)
    builder.add_tool_call("renew_loan", args={"loan_id": loan_id, "weeks": 3}, result={"due": due})
    return reply(f"Renewed. {loan['title']} is now due on {due}.", renewed=True, due=due)
