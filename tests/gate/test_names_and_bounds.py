"""The gate under upstream's command names, and the Wilson rule's exact edges."""

import subprocess

from attestd.gate import wilson
from tests.gate.reports import report, row, save, trials
from tests.support.engine import BIN, isolated_environment


def test_attest_pins_and_attest_engine_evaluates(tmp_path, cache_dir):
    save(tmp_path / "r.json", report([row(), row("b", "not_evaluated")]))
    (tmp_path / "p.yaml").write_text("block_on_regression: true\n")

    def code_of(line):
        name, *arguments = line.split()
        return subprocess.run([BIN / name, *arguments], cwd=tmp_path, env=isolated_environment(cache_dir)).returncode

    assert code_of("attest baseline pin --tag main --report r.json") == 0
    assert code_of("attest-engine policy evaluate --policy p.yaml --report r.json --baseline main") == 2


def test_an_interval_that_touches_the_line_is_not_below_it():
    assert [wilson.verdict(0.5, 0.75, line) for line in (0.5, 0.75)] == ["pass", "inconclusive"]


def test_a_baseline_without_run_counts_is_compared_by_status(cli, gate):
    cli("baseline", "import", {"tag": "old", "id_scheme": 2, "entries": [row()]})
    result = gate("regression: {}\nblock_on_regression: true", report(trials("a", 19, 20)), "--baseline", "old")
    assert (result.code, result.json["verdict"], result.details[0]) == (1, "inconclusive", "regressions vs old: a")
