"""The peak memory of the engine and its worker on the largest traces, on an endless line, and over ever-new specs."""

import json

from attestd.wire.limits import MAX_TRACE_BYTES, MIB
from tests.bench.measuring import fresh_engine, memory_with_workers_mb
from tests.support.engine import batch_params
from tests.support.traces import call, run, says

ROOM = MAX_TRACE_BYTES - 1000
SENTENCE = "Grüße, your Parcel ✅ 😀 is on its way. "
ROWS = [{"id": number, "city": "Lyon", "kg": 1.5} for number in range(26)]
LARGEST = {
    "one ASCII message": lambda: run("Parcel. " * (ROOM // 8)),
    "one message with emoji": lambda: run(SENTENCE * (ROOM // len(SENTENCE.encode()))),
    "10,000 steps, all read": lambda: run(
        "ok", *[call("find", {"n": 1, "rows": ROWS[:14]}, result=ROWS[:14])] * 10_000
    ),
}
CHECKS = [
    says("absent"),
    ("content", {"target": "output.message", "check": "regex_match", "value": r"\d{9}"}),
    ("schema", {"target": "steps[?name=='find'].result", "schema": {"type": "array"}}),
    ("trace", {"check": "arg_predicate", "tool": "find", "arg": "n", "op": "eq", "value": 1}),
]


def ask(engine, params):
    request = {"jsonrpc": "2.0", "id": 1, "method": "evaluate_batch", "params": params}
    assert "result" in engine.exchange(json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")


def main():
    for name, trace in LARGEST.items():
        with fresh_engine() as engine:
            for _ in range(3):
                ask(engine, batch_params(trace(), *CHECKS))
            print(f"{'10 MiB, ' + name:44}peak {memory_with_workers_mb(engine.process.pid):5.0f} MB")
    with fresh_engine() as engine:
        for _ in range(1024):
            engine.send(b"x" * MIB)
        engine.exchange(b"\n")
        print(f"{'a 1 GiB line':44}peak {memory_with_workers_mb(engine.process.pid):5.0f} MB")
    with fresh_engine() as engine:
        for number in range(1, 100_001):
            pattern = "content", {"target": "output.message", "check": "regex_match", "value": rf"P\w+ {number}"}
            schema = "schema", {"target": "output.message", "schema": {"maxLength": number}}
            ask(engine, batch_params(run(), says(f"word {number}"), pattern, schema))
            if number % 20_000 == 0:
                now = memory_with_workers_mb(engine.process.pid, "VmRSS")
                print(f"{f'{number:,} requests with new specs':44}now  {now:5.0f} MB")


if __name__ == "__main__":
    main()
