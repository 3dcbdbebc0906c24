"""Reading cases against `csv.DictReader`, running them against `parametrize`, and what concurrency gains.

python -m tests.bench.cases
"""

import csv
import io
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from attestd.runs.case_file import CaseFile, read_cases
from tests.bench.pytest_client import pytest

SUITE = """
import csv, time, pytest
from attest import TraceBuilder, expect

@pytest.mark.{marker}
def test_answers(attest, case):
    time.sleep({wait})
    attest.evaluate(expect(TraceBuilder().set_output(message=case["question"]).build()).output_contains("PX"))
"""
PLAIN = 'parametrize("case", list(csv.DictReader(open("rows.csv"))))'
CASES = 'attest_cases("rows.csv", min_pass_rate=0.9, concurrency={})'


def table(rows):
    return "id,question,expected\n" + "".join(f'c{row},"Where is PX-{row}, please?",Lyon\n' for row in range(rows))


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def run_seconds(rows, marker, wait):
    with TemporaryDirectory() as name:
        (Path(name) / "rows.csv").write_text(table(rows))
        (Path(name) / "test_it.py").write_text(SUITE.format(marker=marker, wait=wait))
        return pytest(sys.executable, Path(name), "-p", "attest")[1]


def main():
    for rows in (1000, 100_000):
        text = table(rows)
        ours = cpu_seconds(read_cases, CaseFile("rows.csv", text.encode()))
        plain = cpu_seconds(list, csv.DictReader(io.StringIO(text)))
        print(f"read {rows:,} rows: {ours * 1000:.0f} ms, {ours / plain:.1f}× csv.DictReader")
    ours, plain = run_seconds(500, CASES.format(1), 0), run_seconds(500, PLAIN, 0)
    print(f"500 instant cases: {ours:.1f} s, {ours / plain:.2f}× parametrize")
    together, alone = run_seconds(40, CASES.format(20), 0.2), run_seconds(40, CASES.format(1), 0.2)
    print(f"40 cases that wait 0.2 s: {together:.1f} s at 20 at once, {alone:.1f} s one at a time")


if __name__ == "__main__":
    main()
