"""Short ways to write traces and specs."""


def run(message="Your parcel left Lyon", *steps, **members):
    return {"trace_id": "run-1", "output": {"message": message}, "steps": list(steps), **members}


def call(name, args=None, **members):
    return {"type": "tool_call", "name": name, **({} if args is None else {"args": args}), **members}


def thought(name="chat", **members):
    return {"type": "llm_call", "name": name, **members}


def handover(agent_id, *steps, **members):
    sub_trace = {**run("done", *steps), "trace_id": f"run-{agent_id}", "agent_id": agent_id, **members}
    return {"type": "agent_call", "name": agent_id, "sub_trace": sub_trace}


def says(value, **members):
    return "content", {"target": "output.message", "check": "contains", "value": value, **members}
