"""How long one session's costliest requests keep another session of the daemon waiting."""

import base64
import json
import math
import os
import re
import select
import sys
import tempfile
import time
from pathlib import Path

from attestd.results.recorded_report import prepare
from attestd.store.baselines import Overview
from attestd.wire.limits import MAX_ASSERTIONS, MIB
from attestd.wire.report import TestRow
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


def report(count, text="ok"):
    rows = [{"assertion_id": f"a{n}", "status": "pass", "score": 1, "explanation": text} for n in range(count)]
    tests = [{"test_id": "t", "outcome": "passed"}]
    return {"report_version": 2, "tests": tests, "results": [row | {"test_id": "t"} for row in rows]}


def sent_ahead(parts, rows):
    part = {"report": report(rows) | {"tests": []}, "more": True}
    last = {"report": report(1), "part": parts}
    return [*[("record_run", part | {"part": n}) for n in range(parts)], ("record_run", last)]


def failing_rows(count):
    row = {"status": "hard_fail", "score": 0, "explanation": "no", "cost": 0, "duration_ms": 0}
    return [row | {"assertion_id": f"a{n}"} for n in range(count)]


def run_lines(tests, rows):
    attempt, test = {"batches": [{"rows": failing_rows(rows)}]}, {"name": "t", "file": "t.py", "line": 1}
    entries = [{"test": test | {"test_id": f"t{n}", "outcome": "failed"}, "attempt": attempt} for n in range(tests)]
    return {"data": base64.b64encode("\n".join(json.dumps([entry]) for entry in entries).encode()).decode()} | KEEP


def encoded(data):
    return base64.b64encode(data).decode()


def service(name, method, /, **arguments):
    """As a command sends it: in parts, if it is long."""
    text = json.dumps(call := {"service": name, "method": method, "arguments": arguments}).encode()
    if len(text) <= PART:
        return [("use_service", call)]
    parts = [{"start": start, "data": encoded(text[start : start + PART])} for start in range(0, len(text), PART)]
    return [*[("send_ahead", part) for part in parts], ("use_service", {})]


def baseline(size):
    overview = dict.fromkeys(Overview.__struct_fields__, 0) | {"tag": "main", "pinned_at": "now"}
    pin = service("Baselines", "replace", overview=overview, document=encoded(bytes(size)))
    return pin + service("Baselines", "document", tag="main")


def calibration(count):
    judge = dict.fromkeys(["provider", "model", "rubric_name", "rubric_version", "criteria_hash"], "j")
    labels = [[f"{n * 7919 % count:016x}", n % 2 == 0, n % 100 / 100] for n in range(count)]
    add = service("Calibrations", "add", project="p", calibrations=[{"judge": judge, "labels": labels}], replace=False)
    return add + service("Calibrations", "everything", project="p")


def imported(count):
    add = service("Results", "import_report", report=report(count), run_id="imported", origin={})
    return add + service("Results", "report", run_id="imported") + service("Results", "digest", run_id="imported")


def uploaded(count):
    tests = [(TestRow("passed", f"t{n}"), []) for n in range(count)]
    add = service("Upload", "add", packed=encoded(prepare(tests, {}, False, True).for_store))
    facts = {"origin": {}, "timestamp": "", "simulated": False, "too_soft": False}
    save = service("Upload", "save", parts=1, run_id="uploaded", **facts)
    return add + save + service("Results", "find", filters={}, limit=10_000)


def watched(size):
    exchange = {"url": CHAT_URL, "request": {"model": "m", "messages": [{"role": "user", "content": "x" * size}]}}
    watch = {"trace_id": "w"}
    calls = [("add_calls", watch | {"exchanges": [exchange]})] * 30
    return [("start_watch", watch), *calls, ("finish_watch", watch), ("close_watch", watch)]


def finished(entry):
    return "finish_run", {"data": encoded(json.dumps([{"test": TEST, "attempt": entry}]).encode())} | KEEP


PROBLEM = re.compile(rb'(?:"code":-?\d+,"message":|"fault":\[)"([^"]{,60})')
PART = 4 * MIB
TEST = {"name": "t", "file": "t.py", "line": 1, "test_id": "t", "outcome": "failed"}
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
    "load_guidelines": lambda: ("load_guidelines", {"sources": [{"name": "a", "markdown": "- Be kind.\n" * 100_000}]}),
    "select_values": lambda: ("select_values", {"trace": run([[0]] * 1_500_000), "target": "output.message"}),
    "read_cases": lambda: ("read_cases", {"name": "a.csv", "data": encoded(b"a\n" + b"1\n" * 1_000_000)}),
    "judge_cases": lambda: ("judge_cases", {"more": [[0]] * 3_000_000}),
    "judge_faults": lambda: ("judge_faults", {"places": 1, "runs": [{"trial": {"results": []}}] * 500_000}),
    "resolve_approved": lambda: (
        "resolve_approved",
        {"file": "a", "command": "c", "approve": [run("ok", *[call("f", {"a": "b" * 900})] * 10_000)]},
    ),
    "settle_call": lambda: ("settle_call", {"reservation": "r" * 15 * MIB}),
    "a watch of 450 MB": lambda: watched(15 * MIB),
    "finish_run with many secrets": lambda: ("finish_run", run_lines(1, 1) | {"secrets": ["ab"] * 100_000}),
    "finish_run of many lines": lambda: [finished({"diagnostics": ["ab\n" * 2_500_000]}), ("read_report", {})],
    "record_run of many ids": lambda: ("record_run", {"report": report(0), "also_used": [*map(str, range(1_500_000))]}),
    "record_run of a long text": lambda: ("record_run", {"report": report(1, "é token=a " * 1_000_000)}),
    "record_run of rows sent ahead": lambda: sent_ahead(8, 130_000),
    "a baseline of 90 MB": lambda: baseline(90 * MIB),
    "a million labels": lambda: calibration(1_000_000),
    "import of 600,000 rows": lambda: imported(600_000),
    "upload of 250,000 tests": lambda: uploaded(250_000),
    "a result with a large output": lambda: service("Results", "create_result", sent={"test_output": [[0]] * 3 * MIB}),
}


def outcome_of(client, lines):
    for line in lines:
        client.send(line)
        reply = client.reader.readline()
        if problem := PROBLEM.search(reply[:200]):
            return problem[1]
        if reply.endswith(b'"result":null}\n'):
            while client.result("read_report")["data"]:
                pass
    return b"answered"


def longest_wait(daemon, requests):
    """`requests` is one, or a list of those that one session sends in turn."""
    greedy, other = daemon.client(initialize=requests[0] != "initialize"), daemon.client()
    small, longest = request_line(*batch(run(), says("lyon"))), 0.0
    lines = [request_line(*request) for request in (requests if isinstance(requests, list) else [requests])]
    del requests  # or this process's collector would pause to go through them
    outcome, report_outcome = os.pipe()
    if not (sender := os.fork()):
        os.write(report_outcome, outcome_of(greedy, lines))
        os._exit(0)
    os.close(report_outcome)
    while not select.select([outcome], [], [], 0.005)[0]:
        started = time.perf_counter()
        other.exchange(small)
        longest = max(longest, time.perf_counter() - started)
    os.waitpid(sender, 0)
    with open(outcome) as said:
        return longest, said.read()


def main(*names):
    with tempfile.TemporaryDirectory() as folder, ScriptedProvider() as provider:
        environment = isolated_environment(folder, **provider.environment(), ATTEST_ENGINE_TIMEOUT=10)
        daemon = DaemonProcess(Path(folder, "d.sock"), environment).wait_until_ready()
        try:
            for name in names or REQUESTS:
                seconds, outcome = longest_wait(daemon, REQUESTS[name]())
                print(f"{name:32}{seconds * 1000:6.0f} ms  {outcome}", flush=True)
        finally:
            daemon.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
