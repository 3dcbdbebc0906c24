"""Real test runs of a flaky agent, through the real commands."""

import json
import random
import re
import subprocess

import pytest

from tests.support.engine import BIN, ENGINE, ROOT, isolated_environment

NODE_MODULES = ROOT / "clients" / "ts" / "node_modules"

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
VITEST_SUITE = """
import { attestExpect, TraceBuilder } from "@attest-ai/core";
import { evaluate, trials } from "@attest-ai/vitest";
import { it } from "vitest";

it("ships", { timeout: 120_000 }, () =>
  trials((trial) => {
    const message = trial % Number(process.env.FAILS_EVERY) ? "parcel sent" : "no idea";
    return evaluate(attestExpect(new TraceBuilder("agent").setOutput({ message }).build()).outputContains("parcel"));
  }));
"""
TRIALS = 200


def run_pytest(folder, cache_dir, reliability, seed):
    (folder / "test_agent.py").write_text(PYTEST_SUITE)
    options = [f"--attest-trials={TRIALS}", "--attest-min-pass-rate=0", "--attest-report=pytest.json"]
    environment = isolated_environment(cache_dir, RELIABILITY=reliability, SEED=seed, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    succeed([BIN / "pytest", "-p", "attest", *options], folder, environment)


def run_vitest(folder, cache_dir, fails_every):
    (folder / "agent.test.mjs").write_text(VITEST_SUITE)
    options = ["--reporter=@attest-ai/vitest/reporter", "--outputFile.attest=vitest.json"]
    environment = isolated_environment(
        cache_dir, FAILS_EVERY=fails_every, ATTEST_TRIALS=TRIALS, ATTEST_MIN_PASS_RATE=0, ATTEST_ENGINE_PATH=ENGINE
    )
    succeed(["node", NODE_MODULES / "vitest" / "vitest.mjs", "run", *options], folder, environment)


def succeed(command, folder, environment):
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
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
        assert bool(re.search(r"test_agent.py::test_refund: output.* trials would settle it", done.stderr)) == (
            code == 2
        )

    (tmp_path / "decision.json").write_text(done.stdout)
    summary = attestd("report", "summary", "--report", "pytest.json", "--policy-result", "decision.json").stdout
    assert "**Policy:** fail (exit 1) · regression verdict regressed" in summary


@pytest.mark.skipif(not (NODE_MODULES / "@attest-ai/vitest/dist").is_dir(), reason="the TypeScript client is not built")
def test_vitest_goes_through_the_same_gate_beside_pytest(attestd, tmp_path, cache_dir):
    (tmp_path / "node_modules").mkdir()
    for package in ("vitest", "@attest-ai"):
        (tmp_path / "node_modules" / package).symlink_to(NODE_MODULES / package)
    both = ["pytest.json", "vitest.json"]
    run_pytest(tmp_path, cache_dir, 0.95, seed="pinned")
    run_vitest(tmp_path, cache_dir, fails_every=20)
    assert json.loads(attestd("baseline", "pin", "--tag", "main", "--report", *both).stdout)["assertion_count"] == 2
    assert evaluate(attestd, tmp_path, *both)[0].returncode == 0

    _, forgotten = evaluate(attestd, tmp_path, "pytest.json")
    assert [violation["rule"] for violation in forgotten["violations"]] == ["block_on_removal"]

    run_vitest(tmp_path, cache_dir, fails_every=2)
    done, decision = evaluate(attestd, tmp_path, *both)
    assert done.returncode == 1
    assert [trial["passes"] for trial in decision["trials"] if trial["verdict"] == "regressed"] == [TRIALS // 2]
