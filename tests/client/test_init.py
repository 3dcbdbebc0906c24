"""`attest init`, and the workflow that it writes."""

import json
import os
import resource
import shutil
import subprocess
import tempfile

import pytest

from attestd.documents import read_document
from tests.support.engine import BIN, ONLY_OUR_PLUGIN, ROOT, isolated_environment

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


def test_the_workflows_own_commands_gate_the_sample_against_main(attestd, tmp_path):
    attestd("init", "--ci", "github")
    (temp := tmp_path / "temp").mkdir()
    (tmp_path / "parcel_desk.py").touch()
    sample = (tmp_path / FILES[1]).read_text() + "import parcel_desk\n"
    steps = {step.get("name"): step for step in read_document(tmp_path / FILES[2]).value["jobs"]["attest"]["steps"]}

    def run(old, new, *more):
        """The exit codes and the summary of a run on a new machine, which has only the cached baseline."""
        (tmp_path / FILES[1]).write_text(sample.replace(old, new))
        (tmp_path / "summary.md").write_text("")
        variables = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary.md"}
        variables |= ONLY_OUR_PLUGIN
        env = isolated_environment(tempfile.mkdtemp(dir=temp), **variables, RUNNER_TEMP=temp, ATTEST_RECORD="none")
        scripts = [steps[name]["run"] for name in ("Test", "Gate", "Summary", *more)]
        scripts[0] = steps["Import the judges' calibration"]["run"] + "\n" + scripts[0]
        codes = [subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env).returncode for script in scripts]
        return codes, (tmp_path / "summary.md").read_text()

    codes, summary = run("", "", "Make this run the baseline")
    assert (codes, summary.startswith("**No baseline")) == ([0, 0, 0, 0], True)
    assert "test_says_where_the_parcel_is" in (tmp_path / "attest-report.html").read_text()
    assert run('contains("Lyon")', 'contains("Oslo")')[0] == [1, 1, 0]
    for change, rule in [("cost_usd=0.002, ", "not evaluated"), ('.forbidden_tools(["cancel_order"])', "removed")]:
        codes, summary = run(change, "")
        assert (codes, rule in summary) == ([0, 1, 0], True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="see .ci/steps/20-actionlint.sh")
def test_every_workflow_that_we_ship_passes_actionlint(attestd, tmp_path):
    workflows = [*ROOT.glob("deploy/ci/*.yml")]
    for language in ("python", "typescript"):
        attestd("init", "--ci", "github", "--tests-in", language)
        workflows.append((tmp_path / FILES[2]).rename(tmp_path / f"{language}.yml"))
    done = subprocess.run(["actionlint", *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
