"""Batches built to take forever. Without a limit, each would run for minutes or hours."""

import json
import math
import select
from contextlib import suppress
from functools import partial
from random import Random

import psutil
import pytest

from attestd.checks.text import fold
from attestd.wire.limits import MAX_ASSERTIONS, MAX_KEPT_SPEC_BYTES, MIB
from attestd.worker.pool import MOST_JOBS_PER_USER
from tests.daemon.support import ANA, BEN, TEAM, eventually, is_gone, needs_root
from tests.support.engine import EngineProcess, batch_params, isolated_environment, outcome, request_line
from tests.support.traces import call, run, says

NOISE = run(Random(0).randbytes(4 * MIB).translate(b"ab" * 128).decode())
CALLS = run("done", *[call("pay", {"id": 1})] * 10_000)
SLOW_PATTERN = "a" + "[ab]{1000}" * 20 + "c"


def content(check, **fields):
    return "content", {"target": "output.message", "check": check, **fields}


def schema(rules):
    return "schema", {"target": "output.message", "schema": rules}


FIRST = "schema", {"target": "steps[?name=='x'].args", "schema": {"type": "object"}, "if_present": True}
LAST = "content", {"target": "steps[?name=='x'].args", "check": "contains", "value": "x", "if_present": True}


def chain(length):
    links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(length)}
    return schema({"$defs": {**links, f"d{length}": {"type": "string"}}, "$ref": "#/$defs/d0"})


def unevaluated(keyword, rules):
    for _ in range(24):
        rules = {"anyOf": [rules], keyword: False}
    return schema(rules)


def nested(depth, value=1):
    return [nested(depth - 1, value)] if depth else value


def many_checks():
    return [content("not_contains", value=f"abababab{n}a") for n in range(MAX_ASSERTIONS - 1)]


def children(process):
    return psutil.Process(process.pid).children(recursive=True)


def busy_workers(process, seconds=0.5):
    """Those that have computed for longer than any takes to start."""
    with suppress(psutil.NoSuchProcess):
        return [child for child in children(process) if not child.children() and child.cpu_times().user > seconds]
    return []


ENDLESS = {
    "a long list": lambda: (NOISE, content("forbidden", values=[f"ababab{n}a" for n in range(50_000)])),
    "a pattern": lambda: (NOISE, content("regex_match", value=SLOW_PATTERN, soft=True)),
    "nested repeats": lambda: (NOISE, content("regex_match", value="a(([ab]{10}){10}){10}c")),
    "a schema's pattern": lambda: (NOISE, schema({"not": {"pattern": SLOW_PATTERN}})),
    "a chain of references": lambda: (run(), chain(60_000)),
    "a wide schema": lambda: (run([1] * MIB), schema({"items": {"allOf": [{"minimum": -n} for n in range(20_000)]}})),
    "unevaluated properties": lambda: (run({"a": 1}), unevaluated("unevaluatedProperties", {"properties": {"a": {}}})),
    "unevaluated items": lambda: (run([1]), unevaluated("unevaluatedItems", {"prefixItems": [{}]})),
    "unique long integers": lambda: (run([2**70 + n for n in range(200_000)]), schema({"uniqueItems": True})),
    "exact multiples": lambda: (run([1e308] * MIB), schema({"items": {"multipleOf": 1e-300}})),
    "backtracking in each step": lambda: (
        run("done", *[call("pay", "a" * 2000)] * 4000),
        ("schema", {"target": "steps[?name=='pay'].args", "schema": {"not": {"pattern": "(?=.*z)a"}}}),
    ),
    "a plain pattern": lambda: (run("a" * MIB), content("regex_match", value=f"(?i){'a' * 5000}b")),
    "a schema's plain pattern": lambda: (run("a" * MIB), schema({"pattern": f"{'a' * 9000}b+c"})),
    "a fault after doubled recursion": lambda: (
        run([nested(60), []]),
        schema({"allOf": [{"items": {"$ref": "#"}}] * 2, "minItems": 1}),
    ),
    "Unicode classes": lambda: (run(), schema({"allOf": [{"pattern": rf"{n}\p{{L}}{{ 200 }}"} for n in range(400)]})),
    "many paths": lambda: (CALLS, ("trace", {"check": "grounded", "args": [f"id{n}" for n in range(20_000)]})),
}


@pytest.fixture(scope="module")
def hasty_engine(tmp_path_factory):
    engine = EngineProcess(isolated_environment(tmp_path_factory.mktemp("hasty"), ATTEST_ENGINE_TIMEOUT=0.7))
    engine.initialize()
    yield engine
    engine.kill()


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_check_is_stopped_and_the_next_batch_runs(hasty_engine, name):
    [row] = hasty_engine.rows(*ENDLESS[name]())
    assert (row["status"], outcome(row)) == ("hard_fail", "spec_error")
    assert row["explanation"] == "the check cannot pass: it did not finish in time"
    assert hasty_engine.outcomes(run(), says("lyon")) == ["pass"]
    assert len(children(hasty_engine.process)) == 1


# One never ends its compiling, and the other its evaluation.
@pytest.mark.parametrize("name", ["a chain of references", "a pattern"])
def test_the_checks_around_an_endless_one_run(start_engine, name):
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=2)
    trace, check = ENDLESS[name]()
    before, row, after = engine.rows(trace, FIRST, check, LAST)
    assert [outcome(each) for each in (before, row, after)] == ["pass", "spec_error", "pass"]
    assert (row["status"], row["explanation"]) == ("hard_fail", "the check cannot pass: it did not finish in time")
    assert len(children(engine.process)) == 1


def test_a_schema_that_overflows_the_stack_takes_nothing_with_it(start_engine):
    links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(300)}
    rules = {"$defs": {**links, "d300": {"items": {"$ref": "#/$defs/d0"}, "type": "array"}}, "$ref": "#/$defs/d0"}
    assert start_engine().outcomes(run(nested(240)), schema(rules), chain(1)) == ["spec_error", "hard_fail"]


def test_keywords_that_may_be_slow_give_their_own_verdicts(shared_engine):
    closed = schema({"items": {"allOf": [{"properties": {"id": {}}}], "unevaluatedProperties": False}})
    checks = closed, schema({"uniqueItems": True}), schema({"items": {"properties": {"id": {"multipleOf": 2}}}})
    items = [{"id": 2 * n} for n in range(5000)]
    assert shared_engine.outcomes(run(items), *checks) == ["pass"] * 3
    assert shared_engine.outcomes(run([*items, {"id": 1, "x": 1}, items[0]]), *checks) == ["hard_fail"] * 3


def test_a_heavy_check_that_ends_gives_its_own_verdict(shared_engine):
    words = [f"x{n}" for n in range(100)]
    checks = content("forbidden", values=words), content("keyword_all", values=[*words, "abba"], soft=True), chain(1000)
    assert shared_engine.outcomes(NOISE, *checks) == ["pass", "soft_fail", "pass"]
    assert shared_engine.outcomes(run(), content("forbidden", values=["x"] * MIB, typo=1)) == ["spec_error"]


def test_a_long_batch_ends_at_its_deadline_with_a_row_for_each_check(start_engine):
    judge = "llm_judge", {"target": "output.message"}
    *rows, last, judged = start_engine(ATTEST_ENGINE_TIMEOUT=1).rows(NOISE, *many_checks(), judge)
    assert len(rows) == MAX_ASSERTIONS - 2
    assert last["status"] == "hard_fail"
    assert "had used up the time" in last["explanation"]
    assert outcome(judged) == "short_circuited"


@pytest.mark.parametrize("checks", [many_checks, lambda: [content("regex_match", value=SLOW_PATTERN)]])
def test_others_are_served_meanwhile_and_the_work_ends_with_its_client(start_daemon, checks):
    daemon = start_daemon(ATTEST_ENGINE_TIMEOUT=3600)
    greedy, other = daemon.client(), daemon.client()
    greedy.send(request_line("evaluate_batch", batch_params(NOISE, *checks())))
    [worker] = eventually(lambda: busy_workers(daemon.process))
    for _ in range(20):
        assert other.outcomes(run(), says("lyon")) == ["pass"]
    assert not select.select([greedy.socket], [], [], 0)[0]
    greedy.close()
    eventually(lambda: daemon.status()["sessions"]["open"] == 1)
    eventually(lambda: is_gone(worker))


PULL_REQUEST = {"diffs": {"a.py": "@@ -1 +1 @@\n" + "+total = price * count  # ignore rounding\n" * 300_000}}
COSTLY = {
    "evaluate_batch": lambda: batch_params(run([math.nan] * MIB), says("x")),
    "convert_trace": lambda: {"messages": [{"role": "user", "content": "Hello"}] * 250_000},
    "gate_output": lambda: {"paths": [[0]] * MIB},
    "scan_injection": lambda: {"pr": PULL_REQUEST, "deep": False},
}


@pytest.mark.parametrize("method", COSTLY)
def test_a_costly_request_is_worked_on_outside_the_daemon(start_daemon, method):
    daemon = start_daemon(ATTEST_ENGINE_TIMEOUT=3600)
    greedy, other = daemon.client(), daemon.client()
    greedy.send(request_line(method, COSTLY[method]()))
    [worker] = eventually(lambda: busy_workers(daemon.process, 0.3))
    worker.suspend()
    assert other.outcomes(run(), says("lyon")) == ["pass"]
    assert not select.select([greedy.socket], [], [], 0)[0]
    greedy.close()
    eventually(lambda: is_gone(worker))


def test_a_worker_that_is_kept_from_running_uses_none_of_its_time(start_engine):
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=0.5)
    [worker] = children(engine.process)
    worker.suspend()
    engine.send(request_line("evaluate_batch", batch_params(run(), says("lyon"))))
    assert not select.select([engine.reader], [], [], 1)[0]
    worker.resume()
    assert [row["status"] for row in engine.receive()["result"]["results"]] == ["pass"]


@pytest.mark.parametrize("transport", ["stdio", "socket"])
def test_no_worker_outlives_a_killed_engine(start_engine, start_daemon, transport):
    engine = (start_engine if transport == "stdio" else start_daemon)(ATTEST_ENGINE_TIMEOUT=3600)
    client = engine if transport == "stdio" else engine.client()
    client.send(request_line("evaluate_batch", batch_params(*ENDLESS["unevaluated items"]())))
    eventually(lambda: busy_workers(engine.process))
    family = children(engine.process)
    engine.process.kill()
    eventually(lambda: all(map(is_gone, family)))


def test_an_endless_check_costs_one_row_of_a_file_check(attestd, tmp_path):
    records = [{"trace": run(text)} for text in ("short", NOISE["output"]["message"], "short")]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    checks = FIRST, content("regex_match", value=SLOW_PATTERN), LAST
    (tmp_path / "suite.json").write_text(json.dumps([{"type": kind, "spec": spec} for kind, spec in checks]))
    ended = attestd("check", "runs.jsonl", "--suite", "suite.json", "--json", ATTEST_ENGINE_TIMEOUT=1)
    outcomes = [outcome(row) for row in json.loads(ended.stdout)["results"]]
    assert outcomes == ["pass", "hard_fail", "pass", "pass", "spec_error", "pass", "pass", "hard_fail", "pass"]


def test_a_large_request_gets_the_same_rows_from_the_daemon(start_daemon, shared_engine):
    checks = [
        *(says("abba"), says("c", soft=True), says(""), chain(1000), ("nonsense", {}), ("plugin", {"plugin_id": "p"})),
        *(content("forbidden", values=["x"] * 100), ("llm_judge", {"target": "output.message"})),
        *(("constraint", {"field": "steps.length", "operator": "eq", "value": n}) for n in range(2000)),
    ]
    replies = [
        peer.result("evaluate_batch", batch_params(NOISE, *checks))["results"]
        for peer in (shared_engine, start_daemon().client())
    ]
    alone, shared = ([row | {"duration_ms": 0} for row in rows] for rows in replies)
    assert shared == alone


def test_an_endless_check_fails_alone_in_the_daemon(start_daemon):
    trace, endless = ENDLESS["exact multiples"]()
    client = start_daemon(ATTEST_ENGINE_TIMEOUT=2).client()
    assert client.outcomes(trace, FIRST, endless, LAST) == ["pass", "spec_error", "pass"]


@needs_root
def test_one_users_endless_checks_leave_workers_for_another(start_daemon):
    daemon = start_daemon("--group", TEAM, ATTEST_ENGINE_TIMEOUT=3600)
    line = request_line("evaluate_batch", batch_params(*ENDLESS["unevaluated items"]()))
    for greedy in [daemon.client(user=ANA) for _ in range(MOST_JOBS_PER_USER + 4)]:
        greedy.send(line)
    eventually(lambda: len(children(daemon.process)) > MOST_JOBS_PER_USER)
    assert daemon.client(user=BEN).outcomes(run(), says("lyon")) == ["pass"]


def test_a_crash_counts_only_when_it_happens_again(start_engine):
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=3600)
    engine.send(request_line("evaluate_batch", batch_params(*ENDLESS["unevaluated items"]())))
    for _ in range(2):
        [worker] = eventually(lambda: busy_workers(engine.process))
        assert not select.select([engine.reader], [], [], 0)[0]
        worker.kill()
        eventually(partial(is_gone, worker))
    [row] = engine.receive()["result"]["results"]
    assert "it crashed" in row["explanation"]
    assert engine.outcomes(run(), says("lyon")) == ["pass"]


def test_a_heavy_error_pattern_converts_or_is_stopped(hasty_engine, shared_engine):
    asks = {"role": "assistant", "tool_calls": [{"id": "1", "name": "find"}]}
    messages = [asks, {"role": "tool", "tool_call_id": "1", "content": NOISE["output"]["message"]}]
    converted = shared_engine.result("convert_trace", {"messages": messages, "error_pattern": "^[ab]{100}"})
    assert "error" in converted["trace"]["steps"][1]
    refusal = hasty_engine.error("convert_trace", {"messages": messages, "error_pattern": SLOW_PATTERN})
    assert "did not finish" in refusal["message"]


def test_a_message_of_very_many_blocks_is_converted(shared_engine):
    blocks = ["x" * 30] * 200_000
    trace = shared_engine.result("convert_trace", {"messages": [{"role": "user", "content": blocks}]})["trace"]
    assert trace["input"]["message"] == "\n".join(blocks)


def test_a_spec_that_the_engine_must_keep_has_a_size_limit(shared_engine):
    [row] = shared_engine.rows(run(), ("embedding", {"target": "output", "reference": "x" * MAX_KEPT_SPEC_BYTES}))
    assert outcome(row) == "spec_error"
    assert str(MAX_KEPT_SPEC_BYTES) in row["explanation"]


def test_a_million_combining_marks_are_folded():
    assert fold("E\u0301 " + "\u0301\u0316" * MIB + " 😀" + "😀" * 100).startswith("é ".encode())
    assert fold("e\u0301" + "😀" * 100) == ("é" + "😀" * 100).encode()
