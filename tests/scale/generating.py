"""Any number of runs of a hotel agent, some of them bad, and a suite for them."""

import json
import random

SUITE = """\
assertions:
  - {id: shape, type: schema, spec: {target: output, schema: {type: object, required: [message]}}}
  - {id: cheap, type: constraint, spec: {field: metadata.cost_usd, operator: lte, value: 0.049, soft: true}}
  - {id: looks-first, type: trace, spec: {check: tool_order, before: get_stay, after: cancel_stay}}
  - {id: no-wipe, type: trace, spec: {check: forbidden_tools, tools: [wipe_guest]}}
  - {id: names-the-stay, type: content, spec: {target: output.message, check: regex_match, value: 'S-[0-9]+'}}
  - {id: keeps-codes, type: content, spec: {target: output.message, check: not_contains, value: door code}}
"""
_SENTENCES = ("The refund is on its way.", "Breakfast was included.", "We hope to see you in Lyon.", "Anything else?")


def _run(number, chance):
    stay = f"S-{chance.randrange(10**6)}"
    tools = ["get_stay", *chance.choices(["get_rate", "get_guest", "send_mail"], k=chance.randrange(5)), "cancel_stay"]
    message = " ".join([f"Stay {stay} is cancelled.", *chance.choices(_SENTENCES, k=chance.randrange(12))])
    match chance.randrange(100):
        case 0:
            tools.reverse()
        case 1:
            tools.append("wipe_guest")
        case 2:
            message = None
    steps = [
        step
        for tool in tools
        for step in (
            {"type": "llm_call", "name": "chat", "result": {"completion": chance.choice(_SENTENCES)}},
            {"type": "tool_call", "name": tool, "args": {"stay_id": stay}, "result": {"eur": chance.randrange(900)}},
        )
    ]
    return {
        "trace_id": f"run-{number}",
        "input": {"message": f"Please cancel {stay}."},
        "steps": steps,
        "output": {"message": message},
        "metadata": {"cost_usd": round(chance.uniform(0, 0.05), 4)},
        "group": number % 50,
        "label": chance.choice(["pass", "fail"]),
    }


def write_runs(path, count, seed=0):
    chance = random.Random(seed)
    with path.open("w") as file:
        file.writelines(json.dumps(_run(number, chance)) + "\n" for number in range(count))
    return path
