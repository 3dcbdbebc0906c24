from tests.support.traces import handover, run


def on_calls(check, **spec):
    return "trace", {"check": check, **spec}


def text(check, target, value, **spec):
    return "content", {"check": check, "target": target, "value": value, **spec}


def conversation(talk, **members):
    """`talk` has what the user says in each turn, and the steps that follow."""
    steps, turns = [], []
    for said, made in talk:
        indices = list(range(len(steps), len(steps) + len(made)))
        turns.append(
            {"index": len(turns), "input": {"message": said}, "step_indices": indices, "output": {"message": "ok"}}
        )
        steps += made
    return run("ok", *steps, turns=turns, schema_version=2, agent_id="desk", **members)


def without_steps(agent):
    step = handover(agent)
    del step["sub_trace"]["steps"]
    return step
