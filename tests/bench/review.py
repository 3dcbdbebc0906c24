"""Reviews against a scripted provider that takes 200 ms to answer. Times are in round trips."""

import time
from itertools import count
from statistics import median

from tests.bench.measuring import fresh_engine
from tests.review.support import ISSUE, added, judge, output, pull_request, rules
from tests.support.provider import ScriptedProvider

LATENCY_S = 0.2
ROUNDS = 3
_fresh = count()


def round_trips(engine, params):
    started = time.perf_counter()
    result = engine.result("review_code", params)
    assert all(decision["keep"] for decision in result["decisions"]), result
    return (time.perf_counter() - started) / LATENCY_S


def measure(name, outputs, files=0, **params):
    code = "".join(f"value_{line} = compute({line})  # step {line}\n" for line in range(100))
    pr = pull_request({f"src/module_{number}.py": added(f"{code}last = {number}") for number in range(files)})
    reviews = [
        {"pr": pr, "outputs": [output(f"{ISSUE} {next(_fresh)}") for _ in range(outputs)], **params}
        for _ in range(ROUNDS + 1)
    ]
    with ScriptedProvider(judge(LATENCY_S)) as provider, fresh_engine(**provider.environment()) as engine:
        first, *warm = (round_trips(engine, review) for review in reviews)
        cached = round_trips(engine, reviews[0])
        print(f"{name:34}{median(warm):8.2f}{first:8.2f}{cached:8.2f}{len(provider.requests) / len(reviews):8.0f}")


def main():
    print(f"{'':34}{'warm':>8}{'first':>8}{'cached':>8}{'calls':>8}")
    measure("10 outputs", 10)
    measure("10 outputs, with rules", 10, guidelines=rules("Be kind."))
    measure("10 outputs, with rules, 100 files", 10, 100, guidelines=rules("Be kind."))
    measure("80 outputs", 80)
    print("Target: ten outputs in under 5 round trips. `first` includes loading the engine's model code.")


if __name__ == "__main__":
    main()
