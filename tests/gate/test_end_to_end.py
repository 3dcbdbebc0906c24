"""Real test runs of a flaky agent, through the real commands."""

import json
import random
import re
import subprocess

from tests.support.engine import BIN, isolated_environment

PYTEST_SUITE = """
import os
import random

from attest import expect
from attest.result import AgentResult
from attest.trace import TraceBuilder

luck = random.Random(os.environ["SEED"])


def test_refund(attest):
    message = "refund issued" if luck.random() < float(os.environ["RELIABILITY"]) else "no idea"
    result = AgentResult(trace=TraceBuilder("agent").set_output(message=message).build())
    attest.evaluate(expect(result).output_contains("refund"))
"""
TRIALS = 200


def run_pytest(folder, cache_dir, reliability, seed):
    (folder / "test_agent.py").write_text(PYTEST_SUITE)
    options = [f"--attest-trials={TRIALS}", "--attest-min-pass-rate=0", "--attest-report=pytest.json"]
    environment = isolated_environment(cache_dir, RELIABILITY=reliability, SEED=seed)
    done = subprocess.run([BIN / "pytest", *options], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def evaluate(attestd, folder, *reports):
    (folder / "policy.yaml").write_text("regression: {tolerance: 0.1}\n")
    done = attestd("policy", "evaluate", "--policy", "policy.yaml", "--baseline", "main", "--report", *reports)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


def test_the_verdict_follows_a_worsening_agent(attestd, tmp_path, cache_dir):
    run_pytest(tmp_path, cache_dir, 0.95, seed="pinned")
    assert attestd("baseline", "pin", "--tag", "main", "--report", "pytest.json").returncode == 0

    for reliability, verdict, code in [(0.95, "pass", 0), (0.85, "inconclusive", 2), (0.5, "regressed", 1)]:
        run_pytest(tmp_path, cache_dir, reliability, seed="later")
        done, decision = evaluate(attestd, tmp_path, "pytest.json")
        assert (decision["verdict"], done.returncode) == (verdict, code)
        luck = random.Random("later")
        passes = sum(luck.random() < reliability for _ in range(TRIALS))
        assert [(trial["passes"], trial["evaluated"]) for trial in decision["trials"]] == [(passes, TRIALS)]
        assert bool(re.search(r"test_agent.py::test_refund .* trials would settle it", done.stderr)) == (code == 2)

    (tmp_path / "decision.json").write_text(done.stdout)
    summary = attestd("report", "summary", "--report", "pytest.json", "--policy-result", "decision.json").stdout
    assert "**Policy:** fail (exit 1) · regression verdict regressed" in summary
