"""The reference pages say what the code says, and leave nothing out."""

import re
import shlex
import shutil

import pytest

from attest.expect import ExpectChain, WorldChecks
from attestd.checks.base import Spec
from attestd.checks.catalog import SPECS
from attestd.cli.command import Parser
from attestd.cli.doctor import _RETIRED
from attestd.settings import Settings
from attestd.traces.formats.catalog import FORMATS
from attestd.traces.formats.form import FileFormat
from protocol.reference import chain, checks, commands, formats, pages
from protocol.reference.source import ROOT, Undescribed, field_text


def page(name):
    return (ROOT / f"docs/reference/{name}.md").read_text(encoding="utf-8")


def headings(name):
    return set(re.findall(r"^#+ `(.*)`$", page(name), re.MULTILINE))


def test_no_page_is_stale(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    for path, text in pages().items():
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
