"""`select` in a real repository, and the gate on a run of its selection."""

import json
import subprocess
from contextlib import redirect_stdout

import pytest

from attestd.cli import select
from attestd.gate.baseline import Baseline, Entry
from attestd.gate.comparison import Comparison
from attestd.selection.choosing import Reason, Selection
from attestd.selection.gating import narrowed
from attestd.wire.report import LenientRow, Report
from attestd.wire.report import TestRow as ReportedTest
from tests.gate.reports import case, report, run_of
from tests.support.engine import BIN, ROOT

FILES = {
    ".gitignore": "*.log",
    "README.md": "",
    "agent.py": "PROMPT = open(f'prompts/{name}.md').read(); open('docs/policy.md'); open('prices.csv')",
    "docs/guide.md": "",
    "doc/guide.md": "",
    "prompts/system.md": "",
    "prices.csv": "",
    "tests/attest/fixtures/a.attest.json": '{"name": "refund"}',
    "tests/attest/fixtures/b.attest.json": '{"name": "unused"}',
    "tests/attest_approved/test_a/test_x.yaml": "",
    "tests/attest_fixtures/test_b/test_x.attest.json": "{}",
    "tests/rows.csv": "",
    "tests/test_a.py": "attest_replay('refund'); mark.attest_cases('rows.csv'); mark.attest_cases('../prices.csv')",
    "tests/test_b.py": "",
    "tests/unit/conftest.py": "",
    "tests/unit/test_c.py": "from tests.test_b import helper",
    "web/a.test.ts": "cases(`my-rows.csv`)",
    "web/my-rows.csv": "",
    "web/attest_fixtures/a.test/x.attest.json": "{}",
}


@pytest.fixture
def repository(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-b", "main"], ["add", "."], [*who, "commit", "-m", "Start"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


def printed(capsys, folder, *arguments):
    assert select.main(["--base", "main", "--repo", str(folder), *arguments]) == 0
    return capsys.readouterr().out


def test_what_each_change_selects(repository, capsys):
    for name, expected in {
        "README.md": "",
        "doc/guide.md": "",
        "run.log": "",
        "docs/guide.md": "all",
        "prompts/system.md": "all",
        "agent.py": "all",
        "prices.csv": "all",
        "tests/shop.world.yaml": "all",
        "tests/attest/fixtures/a.attest.json": "tests/test_a.py",
        "tests/attest/fixtures/b.attest.json": "all",
        "tests/attest_approved/test_a/test_x.yaml": "tests/test_a.py",
        "tests/attest_fixtures/test_b/test_x.attest.json": "tests/test_b.py tests/unit/test_c.py",
        "tests/rows.csv": "tests/test_a.py",
        "tests/unit/conftest.py": "tests/unit/test_c.py",
        "tests/test_new.py": "tests/test_new.py",
        "web/my-rows.csv": "web/a.test.ts",
        "web/attest_fixtures/a.test/x.attest.json": "web/a.test.ts",
    }.items():
        (path := repository / name).write_text(FILES.get(name, "") + "\n")
        assert (name, printed(capsys, repository).split()) == (name, expected.split())
        path.write_text(FILES[name]) if name in FILES else path.unlink()


def test_a_rename_and_a_project_below_the_root(repository, capsys):
    (repository / "tests/test_a.py").rename(repository / "tests/test_z.py")
    (repository / "web/a.test.ts").write_text("")
    assert json.loads(printed(capsys, repository / "tests", "--json")) == {
        "mode": "subset",
        "tests": ["test_z.py"],
        "reasons": [{"path": "test_a.py", "class": "test"}, {"path": "test_z.py", "class": "test"}],
    }
    (repository / "agent.py").write_text("")
    assert printed(capsys, repository / "tests") == "all\n"


def test_only_what_should_have_run_counts_as_removed():
    ids = ["test_a.py::kept", "test_a.py::gone", "test_deleted.py::t", "test_b.py::t", "b.test.ts > t", "suite"]
    baseline = Baseline(tag="main", id_scheme=2, entries=[Entry(name, "pass", scope_id=name) for name in ids])
    run = Report(2, [LenientRow(ids[0], "pass")], [ReportedTest("passed", ids[0])], id_scheme=2)
    selection = Selection("subset", ["app/test_a.py"], [Reason("app/test_deleted.py", "test")])

    def removed(selection):
        return set(Comparison(narrowed(baseline, selection, run), run).changed_and_removed()[1])

    assert removed(selection) == {"test_a.py::gone", "test_deleted.py::t", "suite"}
    assert removed(Selection("all", [], [])) == set(ids[1:])


def test_the_file_that_takes_the_output_is_no_change(repository):
    (repository / "tests/unit/test_c.py").write_text("edited")
    with (repository / "selection.json").open("w") as output, redirect_stdout(output):
        select.main(["--base", "main", "--repo", str(repository), "--json"])

    assert json.loads((repository / "selection.json").read_text())["tests"] == ["tests/unit/test_c.py"]


def test_rules_that_find_nothing_in_a_subset_are_not_broken(gate):
    policy = "min_pass_rate: 0.9\nagent: {max_cost_increase: 0.2}"
    whole = run_of("ppp", lambda _: {"agent": {"cost_usd": 1}})
    unit = report(tests=[case(file="tests/test_unit.py")])

    def decided(now, *files):
        selection = {"mode": "subset" if files else "all", "tests": files, "reasons": []}
        return {rule for rule, _ in gate(policy, now, "--selection", selection, baseline=whole).rules}

    assert decided(unit, "tests/test_unit.py") == set()
    assert decided(report(), "tests/test_unit.py") == {"nothing_evaluated"}
    assert decided(unit, "tests/test_unit.py", "tests/test_x.py") == {"nothing_evaluated", "block_on_removal"}
    assert decided(unit) >= {"nothing_evaluated", "min_pass_rate.unused", "agent.max_cost_increase.unknown"}


def test_the_guides_script_passes_neither_a_missing_base_nor_a_deleted_test(repository):
    blocks = (ROOT / "docs/gate.md").read_text().split("```")
    script = next(block for block in blocks if "--selection selection.json" in block).removeprefix("sh")

    def exit_code(base):
        whole = f"PATH={BIN}:$PATH; pytest() {{ exit 7; }}\n{script.replace('origin/main', base)}"
        return subprocess.run(["bash", "-c", whole], cwd=repository, capture_output=True).returncode

    assert exit_code("absent") != 0
    (repository / "tests/test_a.py").unlink()
    assert exit_code("main") == 7
