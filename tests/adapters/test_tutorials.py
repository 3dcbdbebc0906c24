"""Each tutorial is followed from top to bottom, against a scripted model.

A block of code is the file that its first line names, and a diff edits one of those files. A shell block is run,
and must succeed unless it says `# fails`. A text block holds lines that the last command printed, in order. The first
block, the install, is skipped.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent_model import AgentModel, Reply
from tests.support.engine import ROOT, isolated_environment

REQUIRED = os.environ.get("FRAMEWORKS_REQUIRED")
TS = ROOT / "clients/ts"
PACKAGES = {
    "@attest-ai/core": TS / "packages/core",
    "@attest-ai/vitest": TS / "packages/vitest",
    "vitest": TS / "node_modules/vitest",
    ".bin/vitest": TS / "node_modules/vitest/vitest.mjs",
    **{name: TS / "test/adapters/node_modules" / name for name in ("ai", "@ai-sdk/openai", "zod")},
}


def refunding(euros):
    return [
        Reply(calls=[("find_order", {"order_id": "A-17"})]),
        Reply(calls=[("refund", {"order_id": "A-17", "euros": euros})]),
        Reply(f"I have refunded {euros} euros."),
    ]


def apply_diff(diff, files):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    [file] = [file for file in files if old in file.read_text(encoding="utf-8")]
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def assert_printed(shown, output):
    printed = iter(output.splitlines())
    for line in shown.splitlines():
        assert any(line.strip() in each for each in printed), f"{line!r} is not in its place in:\n{output}"


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)


def follow(page, folder, cache_dir):
    _install, *blocks = blocks_of(page)
    files, outputs = [], []
    with AgentModel(*refunding(4000), *refunding(40)) as model:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = isolated_environment(cache_dir, OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted", PATH=path)
        env |= {"CI": "", "NO_COLOR": "1", "npm_config_offline": "true"}
        for language, text in blocks:
            if language == "sh":
                ran = subprocess.run(["bash", "-ec", text], cwd=folder, env=env, capture_output=True, encoding="utf-8")
                outputs.append(ran.stdout + ran.stderr)
                assert ran.returncode == ("# fails" in text), outputs[-1]
            elif language == "text":
                assert_printed(text, outputs[-1])
            elif language == "diff":
                apply_diff(text, files)
            else:
                files.append(folder / text.split()[1])
                files[-1].write_text(text, encoding="utf-8")
        assert len(model.exchanges) == 6  # as the page says: every other run was a replay


def test_the_python_tutorial(tmp_path, cache_dir):
    if not REQUIRED:
        pytest.importorskip("pydantic_ai")
    follow("tutorial-python.md", tmp_path, cache_dir)


def test_the_typescript_tutorial(tmp_path, cache_dir):
    if not REQUIRED:
        pytest.skip("needs the TypeScript frameworks; set FRAMEWORKS_REQUIRED=1 once they are installed")
    for name, source in PACKAGES.items():
        (link := tmp_path / "node_modules" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    config = {"test": {"globalSetup": ["@attest-ai/vitest/setup"], "testTimeout": 60_000}}  # as the installer writes it
    (tmp_path / "vitest.config.mts").write_text(f"export default {json.dumps(config)}")
    follow("tutorial-typescript.md", tmp_path, cache_dir)
