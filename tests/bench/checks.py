"""Every kind of check over stdio, on 1,000 and on 10,000 steps: time must grow with the input and no faster."""

import json
import random
import time

from tests.bench.measuring import fresh_engine
from tests.support.engine import batch_params, request_line
from tests.support.traces import call, handover, run

WORDS = ["order", "Straße", "заказ", "注文", "refund", "café", "😀", "ready"]


def conversation(size, rng):
    """Look-ups and cancellations in pairs, each pair asked for and confirmed. All text travels \\u-escaped."""
    steps, turns = [], []
    for number in range(size // 2):
        stay, words = f"S-{number}-{rng.randrange(99)}", " ".join(rng.choices(WORDS, k=8))
        times = {
            "agent_id": "first" if number < size // 4 else "second",
            "started_at_ms": number,
            "ended_at_ms": number + 0.5,
        }
        steps.append(call("get", {"stay": stay}, result={"rate": "flex", "eur": number, "note": words}, **times))
        steps.append(call("cancel", {"stay": stay, "eur": number, "guests": [{"name": words}]}, result={}, **times))
        turns.append(
            {
                "input": {"message": f"Cancel {stay} {words}"},
                "step_indices": [2 * number],
                "output": {"message": "Sure?"},
            }
        )
        turns.append({"input": {"message": "yes"}, "step_indices": [2 * number + 1], "output": {"message": words}})
    turns = [{"index": index, **turn} for index, turn in enumerate(turns)]
    return run(" ".join(rng.choices(WORDS, k=size * 10)), *steps, turns=turns, schema_version=2)


def bills(size):
    """Each look-up is followed by a message with an id, two of its amounts and their sum."""
    steps, turns = [], []
    for number in range(size):
        price, fee = 500 + 37 * number, number % 90 + 1
        steps.append(call("get", {}, result={"id": f"ORD-{number}", "price": price, "fee": fee}))
        said = {"message": f"Order ORD-{number} costs ${price:,} and a fee of ${fee}, so ${price + fee:,} in all."}
        turns.append({"index": number, "input": {"message": "And the next?"}, "step_indices": [number], "output": said})
    return run(said["message"], *steps, turns=turns, schema_version=2)


def tree(size):
    def chain(name, depth):
        return handover(
            f"{name}-{depth}", chain(name, depth - 1) if depth else call("work"), metadata={"cost_usd": 0.01}
        )

    return run("ok", *(chain(number, 4) for number in range(size // 5)))


def cases(size):
    rng = random.Random(size)
    talk = conversation(size, rng)
    # Each cancellation is made by a sub-agent of its own.
    delegated = talk | {"steps": [handover(f"a{n}", step) if n % 2 else step for n, step in enumerate(talk["steps"])]}
    cancels = [{"tool": "cancel", "args": {"stay": step["args"]["stay"]}} for step in talk["steps"][1::2]]
    rng.shuffle(cancels)
    # No value tells these calls apart, only their combination.
    switches = [{f"s{bit}": number >> bit & 1 for bit in range((size - 1).bit_length())} for number in range(size)]
    records = [{"id": number, "eur": 0.1} for number in range(size)]
    world = {"world_version": 1, "definition_sha256": "0" * 64, "state": {"stays": records, "charges": records}}
    related = {"related": {"resource": "stays", "field": "eur", "on": "id"}}
    on_steps = {
        "forbidden_tools": {"tools": ["wipe"]},
        "exact_order": {"tools": ["get", "cancel"]},
        "trajectory": {"mode": "superset", "tools": ["get", "cancel"]},
        "cycle": {"period": 3},
        "failure_streak": {"max": 0},
        "tool_cardinality": {"tool": "cancel", "per": "stay", "max": 1},
        "arg_predicate": {"tool": "cancel", "arg": "eur", "op": "gte", "value": 0},
        "calls_match": {"calls": cancels},
        "confirmed": {"tools": ["cancel"], "pattern": "^yes"},
        "precondition": {
            "tool": "cancel",
            "source": ["get"],
            "on": "stay",
            "require": [{"arg": "eur", "op": "lte", "result": "eur"}],
        },
        "grounded": {"args": ["stay", "guests[*].name"]},
        "messages": {"role": "assistant", "content": {"check": "forbidden", "values": ["secret"]}},
        "claims": {"pattern": "refund", "tool": "cancel"},
    }
    return {
        "schema, every step": (
            talk,
            "schema",
            {"target": "steps[?name=='cancel'].args", "schema": {"required": ["stay"]}},
        ),
        "constraint": (talk, "constraint", {"field": "steps[?type=='tool_call'].length", "operator": "gt", "value": 0}),
        "not_contains": (talk, "content", {"target": "output.message", "check": "not_contains", "value": "secret"}),
        "regex, conversation": (talk, "content", {"target": "conversation", "check": "regex_match", "value": r"\]$"}),
        **{check: (talk, "trace", {"check": check, **spec}) for check, spec in on_steps.items()},
        "calls_match, switches": (
            run("ok", *[call("set", args) for args in switches]),
            "trace",
            {"check": "calls_match", "calls": [{"tool": "set", "args": args} for args in switches]},
        ),
        "states": (bills(size), "trace", {"check": "states", "tool": "get", "result": "fee"}),
        "answer_grounded": (bills(size), "trace", {"check": "answer_grounded"}),
        "agent_ordered_before": (
            talk,
            "trace_tree",
            {"check": "agent_ordered_before", "agent_a": "first", "agent_b": "second"},
        ),
        "aggregate_cost, deep": (tree(size), "trace_tree", {"check": "aggregate_cost", "operator": "gt", "value": 0}),
        "precondition, delegated": (delegated, "trace", {"check": "precondition", **on_steps["precondition"]}),
        "grounded, delegated": (delegated, "trace", {"check": "grounded", **on_steps["grounded"]}),
        "cycle, many agents": (delegated, "trace", {"check": "cycle", "period": 1}),
        "effect sum": (
            run(),
            "effect",
            {"check": "sum", "resource": "charges", "field": "eur", "at_most": related, "world": world},
        ),
    }


def round_trip_ms(engine, trace, kind, spec):
    line = request_line("evaluate_batch", batch_params(trace, (kind, spec)))
    times, parses = [], []
    for _ in range(5):
        start = time.perf_counter()
        [row] = engine.exchange(line)["result"]["results"]
        middle = time.perf_counter()
        json.loads(line)
        times.append(middle - start)
        parses.append(time.perf_counter() - middle)
        assert row["status"] == "pass", row
    return min(times) * 1000, min(parses) * 1000


def main():
    small, large = cases(1000), cases(10_000)
    print(f"{'check':24}{'1,000 ms':>10}{'10,000 ms':>11}{'growth':>8}{'÷ json.loads':>14}")
    with fresh_engine() as engine:
        for name in small:
            (few, _), (many, parse) = round_trip_ms(engine, *small[name]), round_trip_ms(engine, *large[name])
            print(f"{name:24}{few:10.1f}{many:11.1f}{many / few:7.1f}×{many / parse:14.2f}", flush=True)


if __name__ == "__main__":
    main()
