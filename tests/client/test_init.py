"""`attest init`, and the workflow that it writes."""

import json
import os
import resource
import subprocess

import pytest

from attestd.documents import read_document
from tests.support.engine import BIN, isolated_environment

FILES = ["attest.policy.yaml", "tests/test_my_agent.py", ".github/workflows/attest.yml"]


def test_it_overwrites_nothing(attestd, tmp_path):
    (tmp_path / FILES[0]).symlink_to("elsewhere")
    assert json.loads(attestd("init", "--json").stdout) == {"created": [FILES[1]], "updated": [], "skipped": [FILES[0]]}
    (tmp_path / FILES[1]).write_text("mine")
    assert f"created {FILES[2]}" in attestd("init", "--ci", "github").stdout
    assert (tmp_path / FILES[1]).read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("room", [0, 20])
def test_a_full_disk_leaves_no_part_of_a_policy(tmp_path, room):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    run = subprocess.run([BIN / "attest", "init"], cwd=tmp_path, preexec_fn=fill_disk, capture_output=True, text=True)
    assert (run.returncode, f"{FILES[0]}: cannot be written" in run.stderr) == (1, True)
    assert not (tmp_path / FILES[0]).exists()


def test_a_folder_that_cannot_be_made_is_named(attestd, tmp_path):
    (tmp_path / "tests").write_text("a file")
    run = attestd("init", "--json")
    assert (run.returncode, run.stdout, run.stderr) == (
        1,
        "",
        "attestd init: tests: cannot be made a folder: File exists\n",
    )


@pytest.mark.parametrize(
    ("change", "codes", "verdict"),
    [
        (("", ""), [0, 0, 0], "pass"),
        (("cost_usd=0.002, ", ""), [0, 0, 0], "warn"),
        (('contains("Lyon")', 'contains("Oslo")'), [1, 1, 0], "fail"),
    ],
)
def test_the_workflows_own_commands_gate_the_sample(attestd, tmp_path, cache_dir, change, codes, verdict):
    attestd("init", "--ci", "github")
    sample = tmp_path / FILES[1]
    sample.write_text(sample.read_text().replace(*change))
    steps = {step.get("name"): step for step in read_document(tmp_path / FILES[2]).value["jobs"]["attest"]["steps"]}
    env = isolated_environment(
        cache_dir, PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", GITHUB_STEP_SUMMARY="summary.md"
    )
    runs = [
        subprocess.run(["bash", "-ec", steps[name]["run"]], cwd=tmp_path, env=env, capture_output=True, text=True)
        for name in ("Test", "Gate", "Summary")
    ]
    assert [run.returncode for run in runs] == codes, runs
    assert f"**Policy:** {verdict}" in (tmp_path / "summary.md").read_text()
