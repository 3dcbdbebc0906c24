import json
from types import SimpleNamespace

import pytest

from attestd.cli import baseline, compare, policy, report
from attestd.cli.command import run_command
from tests.gate.reports import save
from tests.support.forking import launch  # noqa: F401

COMMANDS = {"baseline": baseline, "compare": compare, "policy": policy, "report": report}


@pytest.fixture
def cli(tmp_path, cache_dir, monkeypatch, capsys):
    """Runs a gate command in this process, which is quick enough for tables of cases. A dict is saved as a file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATTEST_CACHE_DIR", str(cache_dir))
    monkeypatch.delenv("ATTEST_STORE_URL", raising=False)

    def run(name, *arguments):
        words = [
            str(save(tmp_path / f"input-{index}.json", argument) if isinstance(argument, dict) else argument)
            for index, argument in enumerate(arguments)
        ]
        try:
            code = run_command(name, COMMANDS[name].main, words)
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=json.loads(out) if out[:1] in ("{", "[") else None)

    return run


@pytest.fixture
def gate(cli, tmp_path):
    """Evaluates a policy's text. With `baseline`, that report is pinned first and compared with."""

    def evaluate(policy_text, current, *more, baseline=None):
        (tmp_path / "policy.yaml").write_bytes(policy_text.encode())
        if baseline:
            assert cli("baseline", "pin", "--tag", "main", "--report", baseline).code == 0
            more = (*more, "--baseline", "main")
        result = cli("policy", "evaluate", "--policy", "policy.yaml", "--report", current, *more)
        if result.code == 3:
            assert result.out == ""
        else:
            assert (result.json["exit_code"], result.json["passed"]) == (result.code, result.code == 0)
            result.rules = [(found["rule"], found["severity"]) for found in result.json["violations"]]
            result.details = [found["detail"] for found in result.json["violations"]]
        return result

    return evaluate
