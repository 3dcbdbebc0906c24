"""The methods for test runners, on a real engine."""

import base64
import json
import random
from decimal import Decimal

import pytest

from tests.results.runs import stored_runs

ROW = {"assertion_id": "a", "status": "pass", "score": 1, "explanation": "", "cost": 0, "duration_ms": 0}


def trace(name, cost, *children):
    steps = [{"type": "agent_call", "name": "helper", "sub_trace": child} for child in children]
    return {"trace_id": name, "output": {"message": "ok"}, "steps": steps, "metadata": {"cost_usd": cost}}


def batches_until_spent(engine, limit, traces):
    charges = []
    for each in traces:
        spending = {"budgets": [{"max_cost_usd": limit}], "charges": charges}
        result = engine.result("evaluate_batch", {"trace": each, "assertions": [], "test": spending})
        charges.append(result["charge"])
        if result.get("budget_spent"):
            return len(charges)
    return None


def test_a_budget_is_spent_by_the_decimals_that_were_written(start_engine):
    engine, generator = start_engine(), random.Random(7)
    for cents, count in [(10, 10), *((generator.randint(1, 99), generator.randint(1, 12)) for _ in range(20))]:
        traces = (trace(str(number), cents / 100) for number in range(20))
        assert batches_until_spent(engine, float(Decimal(cents * count) / 100), traces) == count


def test_the_agents_cost_is_its_trees_once_for_each_trace_and_never_negative(start_engine):
    engine = start_engine()
    trees = (trace(str(number), 0.1, trace("a", 0.4), trace("b", -5)) for number in range(5))
    assert batches_until_spent(engine, 1, trees) == 2
    assert batches_until_spent(engine, 1, [trace("same", 0.6)] * 3) is None


def test_a_batch_outside_a_test_has_no_charge(start_engine):
    assert not {"charge", "budget_spent"} & start_engine().result("evaluate_batch", {"trace": trace("t", 1)}).keys()


def test_a_negative_budget_is_refused(start_engine):
    params = {"trace": trace("t", 1), "test": {"budgets": [{"max_cost_usd": -1}]}}
    assert start_engine().error("evaluate_batch", params)["code"] == 1002


@pytest.mark.parametrize(
    ("letters", "options", "outcome", "start"),
    [
        ("PPF", {"min_pass_rate": 0.6}, "pass", ""),
        ("PPR", {}, "fail", "2/3 trials passed (pass rate 0.67) below min pass rate 1.00\n\ntrial 3 raised E: ##\\["),
        ("PU", {}, "pass", ""),
        ("PS", {}, "fail", "1/2 trials passed"),
        ("UU", {}, "skip", "not evaluated: simulation ×2"),
        ("UN", {"strict": True, "min_pass_rate": 0}, "fail", "strict: not evaluated: simulation\n"),
        ("NR", {"min_pass_rate": 0}, "raise", ""),
        ("", {}, "skip", "not evaluated: no assertions in 0 trials"),
    ],
)
def test_trials_are_judged_by_their_pass_rate(start_engine, letters, options, outcome, start):
    unproven = {"outcome": "skip", "reasons": {"simulation": 1}}
    kinds = {
        "P": {"results": [{"outcome": "pass"}]},
        "F": {"results": [{"outcome": "pass"}, {"outcome": "fail"}]},
        "U": {"results": [unproven]},
        "S": {"results": [unproven | {"strict": True}]},
        "N": {"results": []},
        "R": {"results": [], "error": "E: ##[error]"},
    }
    params = {"trials": [kinds[letter] for letter in letters], "planned": len(letters), **options}
    verdict = start_engine().result("judge_trials", params)
    assert (verdict["outcome"], verdict["message"][: len(start)]) == (outcome, start)


def lines(count):
    def entry(number):
        test = {"test_id": f"t{number}", "name": "ü", "file": "f", "line": 1, "outcome": "passed"}
        batch = {"rows": [ROW | {"assertion_id": f"a{number}"}], "trace": trace("run", number % 2)}
        return {"test": test, "attempt": {"batches": [batch]}, "charges": [{"usage": {"cost_usd": 0.1}}]}

    return "".join(json.dumps([entry(number)], ensure_ascii=False) + "\n" for number in range(count)).encode()


def part(data, **options):
    return {"data": base64.b64encode(data).decode(), "report": True, "timestamp": "2026-01-01T00:00:00Z", **options}


def report_of(engine):
    pieces = iter(lambda: engine.result("read_report")["data"], "")
    return json.loads(b"".join(map(base64.b64decode, pieces)))


def test_a_run_gives_one_report_wherever_its_lines_are_cut(start_engine, cache_dir):
    engine, data = start_engine(ATTEST_RUN_ID="r"), lines(3)
    reports = []
    for size in len(data), 211, 7:
        for number, start in enumerate(range(0, len(data), size)):
            more = start + size < len(data)
            engine.result("finish_run", part(data[start : start + size], part=number, more=more, store=True))
        reports.append(report_of(engine))
    assert reports[0] == reports[1] == reports[2]
    assert [row["trace_id"] for row in reports[0]["results"]] == ["run", "run#2", "run"]
    assert reports[0]["total_cost"] == 0.3
    assert stored_runs(cache_dir) == {"r": 3}


def test_a_report_longer_than_one_reply_comes_back_whole(start_engine):
    engine = start_engine()
    engine.result("finish_run", part(lines(10_000)))
    assert len(report_of(engine)["results"]) == 10_000
    assert engine.error("read_report")["code"] == 1002


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (part(b"", part=2), "part 1 was due"),
        (part(b"{]", part=1), "data: "),
        (part(b'[{"test":{"test_id":"t"}}]', part=1), "name"),
        ({"data": "?", "part": 1}, "base64"),
    ],
)
def test_a_refused_part_ends_the_run(start_engine, cache_dir, broken, cause):
    engine = start_engine()
    engine.result("finish_run", part(lines(1), more=True, store=True))
    assert cause in engine.error("finish_run", broken)["data"]["detail"]
    assert "part 0 was due" in engine.error("finish_run", part(b"", part=1, store=True))["data"]["detail"]
    assert stored_runs(cache_dir) == {}


def test_a_store_fault_leaves_the_report_whole(start_engine, cache_dir):
    cache_dir.write_text("not a folder")
    engine = start_engine()
    assert engine.result("finish_run", part(lines(1), store=True))["not_stored"]
    assert report_of(engine)["summary"]["passed"] == 1


def test_a_summary_counts_the_diagnostics_that_it_leaves_out(shared_engine):
    test = {"test_id": "t", "name": "t", "file": "f", "line": 1, "outcome": "failed"}
    line = json.dumps([{"test": test, "attempt": {"diagnostics": ["no\n" * 59_997]}}]).encode() + b"\n"
    shared_engine.result("finish_run", part(line * 2, more=True))
    [section] = shared_engine.result("finish_run", part(line, part=1))["summary"]
    assert (len(section["lines"]), section["lines"][-1]) == (100_001, "... and 80,000 more lines")
