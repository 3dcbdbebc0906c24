"""How long one session's costliest requests keep another session of the daemon waiting."""

import base64
import json
import math
import os
import select
import sys
import tempfile
import time
from pathlib import Path

from attestd.wire.limits import MAX_ASSERTIONS, MIB
from tests.daemon.support import DaemonProcess
from tests.support.engine import batch_params, isolated_environment, request_line
from tests.support.provider import ScriptedProvider
from tests.support.traces import call, run, says

ENUM = "schema", {"target": "output.message", "schema": {"items": {"enum": [n + 0.5 for n in range(19)] + [5e-324]}}}
# Only read, never called.
CHAT_URL = "http://127.0.0.1/v1/chat/completions"
DIFF = "@@ -1,1 +1,40 @@\n" + "".join(f"+total_{n} = price * count  # ignore rounding\n" for n in range(40))


def batch(trace, *checks):
    return "evaluate_batch", batch_params(trace, *checks)


def chat(count):
    return [{"role": ("user", "assistant")[n % 2], "content": "Hello"} for n in range(count)]


def pull_request(files, repeats=1):
    return {"diffs": {f"src/f{n}.py": DIFF * repeats for n in range(files)}}


def judged(count):
    return [("llm_judge", {"target": "output.message", "criteria": f"Is it {n % 20}?"}) for n in range(count)]


def report(count):
    rows = [{"assertion_id": f"a{n}", "status": "pass", "score": 1, "explanation": "ok"} for n in range(count)]
    tests = [{"test_id": "t", "outcome": "passed"}]
    return {"report_version": 2, "tests": tests, "results": [row | {"test_id": "t"} for row in rows]}


def failing_rows(count):
    row = {"status": "hard_fail", "score": 0, "explanation": "no", "cost": 0, "duration_ms": 0}
    return [row | {"assertion_id": f"a{n}"} for n in range(count)]


def run_lines(tests, rows):
    attempt, test = {"batches": [{"rows": failing_rows(rows)}]}, {"name": "t", "file": "t.py", "line": 1}
    entries = [{"test": test | {"test_id": f"t{n}", "outcome": "failed"}, "attempt": attempt} for n in range(tests)]
    return {"data": base64.b64encode("\n".join(json.dumps([entry]) for entry in entries).encode()).decode()} | KEEP


KEEP = {"report": True, "store": True}
ISSUE = {"output_type": "issue", "text": "The total is not rounded.", "diffs": {"src/f0.py": DIFF}}
REQUESTS = {
    "tiny numbers against an enum": lambda: batch(run([5e-324] * 100_000), ENUM),
    "9 MB of NaN": lambda: batch(run([math.nan] * (9 * MIB // 5)), says("x")),
    "10,000 failing checks": lambda: batch(run("é" * 5000), *[says(f"x{n}") for n in range(MAX_ASSERTIONS)]),
    "10,000 judge checks": lambda: batch(run("word " * 500_000), *judged(MAX_ASSERTIONS)),
    "10,000 plugin checks": lambda: batch(run(), *[("plugin", {"plugin_id": "p"})] * MAX_ASSERTIONS),
    "convert_trace": lambda: ("convert_trace", {"messages": chat(200_000)}),
    "convert_trace to spans": lambda: ("convert_trace", {"trace": run("ok", *[call("f", {"a": "b" * 900})] * 10_000)}),
    "validate_trace_tree": lambda: ("validate_trace_tree", {"trace": run("ok", *[call("f", {})] * 150_000)}),
    "initialize": lambda: ("initialize", {"required_capabilities": ["x"] * 3_000_000}),
    "submit_plugin_result": lambda: ("submit_plugin_result", {"trace_id": [[0]] * 3_000_000}),
    "generate_user_message": lambda: ("generate_user_message", {"persona": {}, "conversation_history": chat(10_000)}),
    "record_run": lambda: ("record_run", {"report": report(150_000)}),
    "finish_run of many tests": lambda: ("finish_run", run_lines(40_000, 1)),
    "finish_run of one large test": lambda: ("finish_run", run_lines(1, 90_000)),
    "explain_result": lambda: ("explain_result", {"rows": failing_rows(100_000)}),
    "judge_trials": lambda: ("judge_trials", {"trials": [[0]] * 3_000_000}),
    "start_watch": lambda: ("start_watch", {"trace_id": "t", "mode": "replay", "fixture": json.dumps([[0]] * MIB)}),
    "reserve_call": lambda: ("reserve_call", {"url": CHAT_URL, "request": {"model": "m", "messages": chat(200_000)}}),
    "query_drift": lambda: ("query_drift", {"assertion_id": "a" * 15 * MIB}),
    "review of many files": lambda: ("review_code", {"pr": pull_request(6000), "outputs": [ISSUE] * 20}),
    "scan of one large file": lambda: ("scan_injection", {"pr": pull_request(1, 6000), "deep": False}),
    "gate_output": lambda: ("gate_output", {"paths": [[0]] * 3_000_000}),
}


def longest_wait(daemon, line):
    greedy, other = daemon.client(), daemon.client()
    small, longest = request_line(*batch(run(), says("lyon"))), 0.0
    sender = os.fork()
    if not sender:
        greedy.send(line)
        os._exit(0)
    while not select.select([greedy.socket], [], [], 0.005)[0]:
        started = time.perf_counter()
        other.exchange(small)
        longest = max(longest, time.perf_counter() - started)
    os.waitpid(sender, 0)
    reply = json.loads(greedy.reader.readline())
    return longest, reply.get("error", {}).get("message", "answered")[:60]


def main(*names):
    with tempfile.TemporaryDirectory() as folder, ScriptedProvider() as provider:
        environment = isolated_environment(folder, **provider.environment(), ATTEST_ENGINE_TIMEOUT=10)
        daemon = DaemonProcess(Path(folder, "d.sock"), environment).wait_until_ready()
        try:
            for name in names or REQUESTS:
                seconds, outcome = longest_wait(daemon, request_line(*REQUESTS[name]()))
                print(f"{name:32}{seconds * 1000:6.0f} ms  {outcome}", flush=True)
        finally:
            daemon.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
