"""The reference pages say what the code says, and leave nothing out."""

import re
import shlex
import shutil
import subprocess
import sys
from typing import get_args

import msgspec
import pytest

from attest.expect import ExpectChain, WorldChecks
from attestd.checks.base import Spec
from attestd.checks.catalog import SPECS
from attestd.cli.command import Parser
from attestd.cli.doctor import _RETIRED
from attestd.gate.decision import Decision
from attestd.gate.policy import read_policy
from attestd.server.status import Status
from attestd.settings import Settings
from attestd.traces.formats.catalog import FORMATS
from attestd.traces.formats.form import FileFormat
from attestd.wire.report import Report
from attestd.wire.rows import FailureClass, JudgeMetadata, Reason
from protocol.reference import chain, checks, commands, formats, pages
from protocol.reference.source import ROOT, Undescribed, field_text
from protocol.typescript_rules import modules
from tests.support.engine import isolated_environment


def page(name):
    return (ROOT / f"docs/reference/{name}.md").read_text(encoding="utf-8")


def headings(name):
    return set(re.findall(r"^#+ `(.*)`$", page(name), re.MULTILINE))


def test_no_generated_file_is_stale(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    for path, text in (pages() | modules()).items():
        assert path.read_text(encoding="utf-8") == text, "run: python -m protocol.generate"


def test_every_check_and_method_has_an_entry():
    assert {name for kind in SPECS for name in (kind, *checks.checks_of(kind))} <= headings("checks")
    public = {name for it in (ExpectChain, WorldChecks) for name in dir(it) if callable(getattr(it, name))}
    assert {name for name in public if not name.startswith("_")} <= headings("chain")
    in_typescript = {name for methods in chain._typescript().values() for name in methods}
    assert len(in_typescript) > 50
    assert in_typescript <= set(re.findall(r"```ts\n\.(\w+)\(", page("chain")))


def test_every_parser_has_an_entry():
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "attestd").rglob("*.py")]
    programs = {name for source in sources for name in re.findall(r'prog="attestd ([a-z ]+)"', source)}
    assert {"check", "world init"} <= programs <= headings("commands")


def test_every_variable_that_the_code_names_is_listed():
    sources = [path for folder in ("attestd", "clients/python/attest") for path in (ROOT / folder).rglob("*.py")]
    sources += (ROOT / "clients/ts/packages").glob("*/src/**/*.ts")
    named = {name for path in sources for name in re.findall(r"\bATTEST_\w*[A-Z]\b", path.read_text(encoding="utf-8"))}
    named |= {f"ATTEST_{name.upper()}" for name in Settings.model_fields} - {"ATTEST_VENDOR_VARIABLES"}
    listed = re.findall(r"^\| `(ATTEST_\w+)` \|", page("settings"), re.MULTILINE)
    assert named - {*_RETIRED, "ATTEST_RATE_LIMITS"} == set(listed)


@pytest.mark.parametrize(
    ("name", "document"), [("report", Report), ("report", JudgeMetadata), ("policy", Decision), ("daemon", Status)]
)
def test_the_pages_written_by_hand_name_every_member(name, document):
    structs = msgspec.json.schema_components([document])[1]
    members = {member for struct in structs.values() for member in struct["properties"]}
    quoted = re.findall(r"`(.*?)`", page(name) + page("report"))
    # A test's `case` is never written to a file.
    assert members - {"case", *re.findall(r"\w+", " ".join(quoted))} == set()


def test_every_reason_and_failure_class_is_explained():
    assert {*get_args(Reason), *get_args(FailureClass)} <= set(re.findall(r"^\| `(\w+)` \|", page("report"), re.M))


class Bare(Spec):
    limit: int


def test_what_has_no_description_is_refused(monkeypatch):
    with pytest.raises(Undescribed, match="Bare has no"):
        list(checks._entry("bare", Bare))
    with pytest.raises(Undescribed, match=r"Bare\.limit has no"):
        field_text(Bare, "limit")
    parser = Parser(description="Do it.")
    parser.add_argument("--quietly")
    with pytest.raises(Undescribed, match="--quietly"):
        list(commands._command("do", parser, None))
    monkeypatch.setitem(FORMATS, "bare", FileFormat("bare", "a bare log", bool))
    with pytest.raises(Undescribed, match="the format bare"):
        list(formats.files())
    monkeypatch.setitem(chain._typescript()["ToolChecks"], "bare", chain.Method([], ""))
    with pytest.raises(Undescribed, match="TypeScript's bare"):
        list(chain.methods("ToolChecks"))


def test_the_guide_to_checking_logs(attestd, tmp_path):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    guide = (ROOT / "docs/check.md").read_text(encoding="utf-8")
    show, check = map(shlex.split, re.findall(r"```sh\nattest (.*)\n```", guide))
    assert "cancel_stay" in attestd(*show).stdout
    assert "caught 4 of 4 bad runs, flagged 0 of 2 good runs" in attestd(*check).stdout
    (tmp_path / "suite.yaml").write_text(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    assert re.search(r"looks-before-cancelling +6 +0", attestd(*check[:-1], "suite.yaml").stdout)


def blocks(guide, language):
    text = (ROOT / f"docs/{guide}.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("guide", ["gate", "judges", "mutation"])
def test_the_policies_in_the_guides_are_valid(guide, tmp_path):
    policies = blocks(guide, "yaml")
    assert policies
    for policy in policies:
        (tmp_path / "policy.yaml").write_text(policy, encoding="utf-8")
        assert read_policy(tmp_path / "policy.yaml").model_fields_set


def test_the_guides_use_only_options_that_exist():
    entries = dict(re.findall(r"^### `(\w+)`$(.*?)(?=^###? )", page("commands"), re.MULTILINE | re.DOTALL))
    scripts = "".join(block for path in (ROOT / "docs").glob("*.md") for block in blocks(path.stem, "sh"))
    lines = re.findall(r"\battestd? ([a-z]+)(.*?)(?: -- |#|$)", scripts.replace("\\\n", ""), re.MULTILINE)
    used = {(command, option) for command, rest in lines for option in re.findall(r" (--[a-z-]+)", rest)}
    assert len(used) > 30
    assert {it for it in used if it[1] not in re.findall(r"--[a-z-]+", entries[it[0]])} == set()


def test_the_guide_to_code_review(cache_dir):
    script = [sys.executable, "-c", *blocks("code-review", "python")]
    printed = subprocess.check_output(script, env=isolated_environment(cache_dir), text=True, timeout=60)
    assert re.search(r"^False .*tax\.py is not among", printed, re.MULTILINE)
