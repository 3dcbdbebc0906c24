"""Batches built to take forever. Without a limit, each would run for minutes or hours."""

import select
import signal
from random import Random

import psutil
import pytest

from attestd.checks.text import fold
from attestd.wire.limits import MAX_ASSERTIONS, MAX_KEPT_SPEC_BYTES, MIB
from tests.daemon.support import ANA, BEN, TEAM, eventually, needs_root
from tests.support.engine import batch_params, outcome, request_line
from tests.support.traces import call, run, says

NOISE = run(Random(0).randbytes(4 * MIB).translate(b"ab" * 128).decode())
CALLS = run("done", *[call("pay", {"id": 1})] * 10_000)
SLOW_PATTERN = "a" + "[ab]{1000}" * 20 + "c"


def content(check, **fields):
    return "content", {"target": "output.message", "check": check, **fields}


def schema(rules):
    return "schema", {"target": "output.message", "schema": rules}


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
    return psutil.Process(process.pid).children()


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


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_check_is_stopped_and_the_next_one_runs(start_engine, name):
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=2)
    trace, check = ENDLESS[name]()
    [row] = engine.rows(trace, check)
    assert row["status"] == "hard_fail"
    assert row["explanation"].startswith("the check cannot pass: it did not finish in")
    assert not children(engine.process)
    assert engine.outcomes(run(), says("lyon")) == ["pass"]


def test_a_schema_that_overflows_the_stack_takes_nothing_with_it(start_engine):
    links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(300)}
    rules = {"$defs": {**links, "d300": {"items": {"$ref": "#/$defs/d0"}, "type": "array"}}, "$ref": "#/$defs/d0"}
    assert start_engine().outcomes(run(nested(240)), schema(rules), chain(1)) == ["hard_fail"] * 2


def test_an_escaped_keyword_is_stopped_too(start_engine):
    line = request_line("evaluate_batch", batch_params(*ENDLESS["unevaluated properties"]()))
    reply = start_engine(ATTEST_ENGINE_TIMEOUT=1).exchange(line.replace(b"unevaluated", rb"\u0075nevaluated"))
    assert "did not finish" in reply["result"]["results"][0]["explanation"]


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


def test_a_heavy_check_refuses_a_trace_as_a_light_one_does(shared_engine):
    deep = nested(300, "x" * MIB)
    checks = says("x"), content("forbidden", values=["x"] * 100)
    light, heavy = (shared_engine.error("evaluate_batch", batch_params(run(deep), check)) for check in checks)
    assert light == heavy


def test_a_long_batch_ends_at_its_deadline_with_a_row_for_each_check(start_engine):
    judge = "llm_judge", {"target": "output.message"}
    *rows, last, judged = start_engine(ATTEST_ENGINE_TIMEOUT=2).rows(NOISE, *many_checks(), judge)
    assert len(rows) == MAX_ASSERTIONS - 2
    assert last["status"] == "hard_fail"
    assert "90% of ATTEST_ENGINE_TIMEOUT" in last["explanation"]
    assert outcome(judged) == "short_circuited"


@pytest.mark.parametrize("checks", [many_checks, lambda: [content("regex_match", value=SLOW_PATTERN)]])
def test_others_are_served_meanwhile_and_the_work_ends_with_its_client(start_daemon, checks):
    daemon = start_daemon(ATTEST_ENGINE_TIMEOUT=3600)
    greedy, other = daemon.client(), daemon.client()
    greedy.send(request_line("evaluate_batch", batch_params(NOISE, *checks())))
    eventually(greedy.all_sent_was_read)
    for _ in range(20):
        assert other.outcomes(run(), says("lyon")) == ["pass"]
    assert not select.select([greedy.socket], [], [], 0)[0]
    greedy.close()
    eventually(lambda: daemon.status()["sessions"]["open"] == 1)
    assert not children(daemon.process)


LIGHT_BUT_SLOW = {
    "a large request": lambda: (run([5e-324] * MIB), schema({"items": {"minimum": -0.5}})),
    "one hash": lambda: (
        run("done", call("pay", {"ids": [n * (2**61 - 1) for n in range(35_000)]})),
        ("trace", {"check": "tool_cardinality", "tool": "pay", "per": "ids[*]", "max": 1}),
    ),
    "a lookaround": lambda: (run(["a" * 24] * 200), schema({"items": {"not": {"pattern": "^(?=a)(a|aa)+(?!b)\\1c"}}})),
}


@pytest.mark.parametrize("name", LIGHT_BUT_SLOW)
def test_a_light_check_that_may_be_slow_leaves_the_daemon(start_daemon, name):
    daemon = start_daemon(ATTEST_ENGINE_TIMEOUT=3600)
    greedy, other = daemon.client(), daemon.client()
    greedy.send(request_line("evaluate_batch", batch_params(*LIGHT_BUT_SLOW[name]())))
    eventually(lambda: children(daemon.process))[0].suspend()
    assert other.outcomes(run(), says("lyon")) == ["pass"]
    greedy.close()
    eventually(lambda: not children(daemon.process))


def test_an_interrupted_check_gives_the_row_that_it_would_have(start_daemon, shared_engine):
    trace = run("done", call("pay", {"ids": nested(240, [1] * 40_000)}))
    check = "trace", {"check": "calls_match", "calls": [{"tool": "pay", "args": {"ids": 1}}]}
    [alone], [shared] = (peer.rows(trace, check) for peer in (shared_engine, start_daemon().client()))
    assert shared | {"duration_ms": 0} == alone | {"duration_ms": 0}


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


def test_one_endless_check_of_a_large_request_fails_alone(start_daemon):
    trace, endless = LIGHT_BUT_SLOW["a large request"]()
    steps = "constraint", {"field": "steps.length", "operator": "eq", "value": 0}
    client = start_daemon(ATTEST_ENGINE_TIMEOUT=4).client()
    assert client.outcomes(trace, endless, steps) == ["hard_fail", "pass"]


@needs_root
def test_one_users_heavy_checks_leave_places_for_anothers(start_daemon):
    daemon = start_daemon("--group", TEAM, ATTEST_ENGINE_TIMEOUT=3600)
    trace = run(NOISE["output"]["message"][: MIB // 2])
    for greedy in [daemon.client(user=ANA) for _ in range(8)]:
        greedy.send(request_line("evaluate_batch", batch_params(trace, content("regex_match", value=SLOW_PATTERN))))
    stuck = eventually(lambda: len(found := children(daemon.process)) == 8 and found)
    try:
        for child in stuck:
            child.suspend()
        assert daemon.client(user=BEN).outcomes(trace, content("forbidden", values=["x"] * 100)) == ["pass"]
    finally:
        for child in stuck:
            child.kill()


def test_a_check_that_crashes_takes_nothing_with_it(start_engine):
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=3600)
    engine.send(request_line("evaluate_batch", batch_params(NOISE, content("regex_match", value=SLOW_PATTERN))))
    eventually(lambda: children(engine.process))[0].send_signal(signal.SIGKILL)
    [row] = engine.receive()["result"]["results"]
    assert row["explanation"].startswith("the check cannot pass: it crashed")
    assert engine.outcomes(run(), says("lyon")) == ["pass"]


def test_a_heavy_error_pattern_converts_or_is_stopped(start_engine, shared_engine):
    asks = {"role": "assistant", "tool_calls": [{"id": "1", "name": "find"}]}
    messages = [asks, {"role": "tool", "tool_call_id": "1", "content": NOISE["output"]["message"]}]
    converted = shared_engine.result("convert_trace", {"messages": messages, "error_pattern": "^[ab]{100}"})
    assert "error" in converted["trace"]["steps"][1]
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=1)
    refusal = engine.error("convert_trace", {"messages": messages, "error_pattern": SLOW_PATTERN})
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
