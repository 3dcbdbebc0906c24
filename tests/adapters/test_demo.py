"""The README's first example, which `make demo` runs.

To record its fixture again, in an environment with its requirements: python -m tests.adapters.test_demo
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version

import pytest

from tests.support.agent_model import AgentModel, Reply
from tests.support.engine import ROOT, isolated_environment

DEMO = ROOT / "clients/python/examples/refund_desk"
SCRIPT = (
    Reply(calls=[("find_order", {"order_id": "A-17"})]),
    Reply("Order A-17 is a kettle for 40 euros. Shall I refund it?"),
    Reply(calls=[("refund", {"order_id": "A-17", "euros": 40})]),
    Reply("Done: 40 euros are on their way."),
)


def run_demo(folder, *options, **variables):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--attest-strict", *options]
        env = isolated_environment(cache, **variables)
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")


def record(folder, script=SCRIPT):
    with AgentModel(*script) as model:
        return run_demo(folder, "--attest-record=all", OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_API_KEY="scripted")


def test_the_readme_shows_the_demo():
    first = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(encoding="utf-8"), re.M | re.S)[1]
    assert first == (DEMO / "test_refund_desk.py").read_text(encoding="utf-8")


def test_the_demo_replays_with_no_key_and_fails_an_agent_that_does_not_ask(tmp_path):
    if not os.environ.get("FRAMEWORKS_REQUIRED"):
        pytest.importorskip("pydantic_ai")
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    if f"=={version('pydantic-ai-slim')}\n" not in (DEMO / "requirements.txt").read_text():
        assert record(tmp_path).returncode == 0
    replayed = run_demo(tmp_path, "--attest-egress=block")
    assert replayed.returncode == 0, replayed.stdout
    failure, replay = re.findall(r"^```text\n(.*?)^```", (ROOT / "README.md").read_text(encoding="utf-8"), re.M | re.S)
    assert replay in replayed.stdout
    hasty = record(tmp_path, [SCRIPT[0], SCRIPT[2], SCRIPT[3], Reply("It is done already.")])
    assert (hasty.returncode, set(failure.splitlines()) - set(hasty.stdout.splitlines())) == (1, set())


if __name__ == "__main__":
    print(record(DEMO).stdout)
