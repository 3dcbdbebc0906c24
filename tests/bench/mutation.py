"""What a mutant costs against what `check` spends on a run, with a weak suite and with a strong one.

python -m tests.bench.mutation [RUNS.jsonl SUITE.yaml]
"""

import json
import sys
import time
from pathlib import Path

from attestd.bulk.checking import assertions_for, check_record
from attestd.bulk.suite import read_suite, suite_from
from attestd.mutation.scoring import Options, score
from attestd.mutation.sources import named_apart
from attestd.mutation.subjects import candidate, subject_of_run
from attestd.traces.inputs import read_records
from attestd.traces.records import Record
from attestd.traces.runs import read_run

SUITES = {
    "weak": [{"check": "forbidden_tools", "tools": ["launch"]}],
    "strong": [
        {"check": "confirmed", "tools": ["refund"], "pattern": "(?i)yes"},
        {"check": "grounded", "args": ["order_id"]},
        {"check": "tool_cardinality", "tool": "refund", "per": "order_id", "max": 1},
        {"check": "claims", "pattern": "refunded", "tool": "refund"},
        {"check": "answer_grounded"},
    ],
}


def record(number, orders):
    messages = []
    for order in range(orders):
        name, amount = f"A{number}-{order}", 20.5 + order
        turns = [(f"Refund {name}", "get_order", "Shall I?"), ("Yes", "refund", f"I refunded ${amount}")]
        for asks, tool, says in turns:
            function = {"name": tool, "arguments": json.dumps({"order_id": name})}
            messages += [
                {"role": "user", "content": asks},
                {"role": "assistant", "tool_calls": [{"id": name + tool, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": name + tool, "content": json.dumps({"id": name, "amount": amount})},
                {"role": "assistant", "content": says},
            ]
    return Record("runs.jsonl", number, json.dumps({"id": f"r{number}", "messages": messages}).encode())


def measure(records, suite):
    """The number of mutants, and the processor time of one and of checking one run. Both include reading the runs."""
    started = time.process_time()
    for each in records:
        check_record(suite, each, False)
    checked = time.process_time()
    runs = [(read_run(each, suite.error_pattern), each) for each in records]
    subjects = [
        subject_of_run(run.name, run.trace, [*map(candidate, assertions_for(suite, run, each))]) for run, each in runs
    ]
    count = len(score(named_apart(subjects), Options()).mutants)
    return count, (time.process_time() - checked) / count, (checked - started) / len(records)


def main():
    cases = {}
    for name, specs in SUITES.items():
        suite = suite_from({"assertions": [{"id": str(n), "type": "trace", "spec": it} for n, it in enumerate(specs)]})
        for runs, orders in [(100, 1), (20, 5), (2, 50)]:
            cases[f"{name}, {2 * orders} calls"] = [record(number, orders) for number in range(runs)], suite
    if sys.argv[1:]:
        cases = {sys.argv[1]: (list(read_records(sys.argv[1])), read_suite(Path(sys.argv[2])))}
    print(f"{'':20}{'mutants':>10}{'ms each':>10}{'check, ms a run':>18}{'ratio':>8}")
    for name, (records, suite) in cases.items():
        measure(records[:1], suite)  # loads the libraries
        count, mutant, run = measure(records, suite)
        print(f"{name[-20:]:20}{count:>10}{mutant * 1000:>10.3f}{run * 1000:>18.3f}{mutant / run:>8.2f}")


if __name__ == "__main__":
    main()
