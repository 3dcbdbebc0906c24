"""`mcp install`, `skills`, `guide`, `capabilities` and `help --json`."""

import json
import re
import tomllib
from pathlib import Path

import pytest

import attest.adapters
from attestd.checks.catalog import SPECS
from attestd.cli import main
from attestd.cli.guide import UPSTREAM_TOPICS, topics
from attestd.traces.formats.catalog import FORMATS
from tests.support.engine import ROOT

FILES = [".mcp.json", ".cursor/mcp.json", ".codex/config.toml"]
ENTRY = {"command": "uv", "args": ["run", "attest", "mcp"]}
INSTALL = ("mcp", "install", "--command", '["uv", "run", "attest", "mcp"]')


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the JSON, or the message of a command that is expected to exit with `code`."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)

    def run(*arguments, code=0):
        assert main._route([*arguments, *["--json"] * (code == 0)]) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    return run


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def test_install_keeps_all_else_and_replaces_an_entry_only_by_force(run):
    write(FILES[0], '\ufeff{\r\n\t"mcpServers": {"other": {"command": "é"}}\r\n}')
    Path(FILES[0]).chmod(0o600)
    write(FILES[2], toml := '# mine\nmodel = "x"\n\n[mcp_servers.other]\ncommand = "o" # too\n\n[tui]\nx = 1')
    outcome = run(*INSTALL)
    assert (outcome["created"], outcome["updated"]) == ([FILES[1]], [FILES[0], FILES[2]])
    assert json.loads(Path(FILES[0]).read_text()) == {"mcpServers": {"other": {"command": "é"}, "attest": ENTRY}}
    assert b'\r\n\t"mcpServers' in Path(FILES[0]).read_bytes()
    assert Path(FILES[0]).stat().st_mode & 0o777 == 0o600
    assert json.loads(Path(FILES[1]).read_text())["mcpServers"]["attest"] == {"type": "stdio", **ENTRY}
    assert Path(FILES[2]).read_text().startswith(toml)
    assert tomllib.loads(Path(FILES[2]).read_text())["mcp_servers"]["attest"] == ENTRY
    assert run(*INSTALL)["unchanged"] == FILES
    assert run("mcp", "install")["conflict"] == FILES
    assert run("mcp", "install", "--force")["updated"] == FILES
    assert tomllib.loads(Path(FILES[2]).read_text())["mcp_servers"]["attest"] == {"command": "attest", "args": ["mcp"]}
    assert "# too" in Path(FILES[2]).read_text()


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers]\nattest = {command = "x"}',
        'mcp_servers.attest.command = "x"',
        'mcp_servers = {o = {command = "x"}}',
    ],
)
def test_an_inline_or_dotted_table_is_not_forced(run, text):
    write(FILES[2], text)
    assert run(*INSTALL, "--force")["conflict"] == [FILES[2]]
    assert Path(FILES[2]).read_text() == text


@pytest.mark.parametrize(
    ("name", "text"), [(FILES[2], "[a"), (FILES[1], "[]"), (FILES[1], "{"), (FILES[1], '{"a": 1, "a": 2}')]
)
def test_a_file_that_cannot_be_read_stops_all_writing(run, name, text):
    write(name, text)
    assert name in run("init", "--mcp", "--skills", code=1)
    assert [path for path in Path().rglob("*") if path.is_file()] == [Path(name)]


def test_links_stop_all_writing(run, tmp_path):
    for name in (".codex", ".claude"):
        Path(name).symlink_to(tmp_path)
    assert "out of the project" in run(*INSTALL, code=1)
    assert "out of the project" in run("skills", "install", code=1)
    assert len([*Path().iterdir()]) == 2
    Path(".claude").unlink()
    write(".claude/skills/attest/mine.md", "mine")
    Path(".claude/skills/attest/SKILL.md").symlink_to("mine.md")
    assert "is a link" in run("skills", "install", code=1)


def test_skills_overwrite_their_own_files_and_delete_nothing(run):
    assert [it["name"] for it in run("skills", "list")["skills"]] == ["attest", "attest-verify-generator"]
    assert len(run("skills", "install", "--dir", "new")["created"]) == 16
    write(own := "new/.agents/skills/attest/SKILL.md", "old")
    write(mine := "new/.agents/skills/attest/mine.md", "mine")
    assert run("skills", "install", "--dir", "new")["updated"] == [own.removeprefix("new/")]
    assert Path(mine).exists()


def test_init_starts_the_server_through_uv_where_that_is_used(run):
    write("uv.lock", "")
    outcome = run("init", "--mcp", "--skills")
    assert (len(outcome["created"]), outcome["conflict"]) == (2 + 16 + 3, [])
    assert json.loads(Path(FILES[0]).read_text())["mcpServers"]["attest"] == ENTRY
    assert run("init", "--mcp", "--skills")["skipped"] == outcome["created"]


def test_the_home_folder_is_no_root_by_default(run, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert "give --root" in run("mcp", code=2)
    assert "--root" in run("mcp", "--root", "absent", code=2)


def test_lists_the_tools_either_way(run):
    (first, *_) = (tools := run("mcp", "tools"))["tools"]
    assert tools == run("mcp", "--tools")
    assert [*first] == ["name", "description", "input_schema", "output_schema"]


def test_every_topic_is_a_page_of_the_manual(run):
    upstream = {*UPSTREAM_TOPICS, "agents", "capture", "configuration", "judges", "mutation"}
    assert len(upstream) == 25
    assert upstream <= {it["name"] for it in run("guide")["topics"]}
    for topic, path in topics().items():
        assert run("guide", topic)["markdown"] == next((ROOT / "docs").rglob(path.name)).read_text()
    assert run("guide", "reference/checks.md#called")["title"] == "Checks"
    assert "world-fixtures" in run("guide", "nothing", code=2)


def test_capabilities_are_the_catalogs_and_the_clients_exports(run):
    found = run("capabilities")
    assert {kind for layer in found["layers"] for kind in layer["assertion_types"]} == {*SPECS}
    assert found["checks"]["trace"] == [*SPECS["trace"]]
    assert [it["name"] for it in found["formats"]] == [*FORMATS]
    exports = {"python": " ".join(attest.adapters.__all__)}
    exports["typescript"] = (ROOT / "clients/ts/packages/core/src/index.ts").read_text()
    for language, text in exports.items():
        adapters = {*re.findall(r"\b(?!Base)[A-Z]\w+(?:Adapter|InstrumentationHandler)\b", text)}
        assert {it["name"] for it in found["adapters"][language]} == adapters


def test_help_describes_every_command_as_its_parser_does(attestd):
    commands = {it["name"]: it for it in json.loads(attestd("help", "--json").stdout)["commands"]}
    assert [*commands] == [*main.COMMANDS, "version", "help"]
    codes = {name: {it["code"]: it["meaning"] for it in each["exit_codes"]} for name, each in commands.items()}
    assert all(0 in each and "usage" in str(each) for each in codes.values())
    assert (codes["check"][1], codes["policy"][2]) == ("something failed", "warnings only")
    assert [it["name"] for it in commands["trace"]["subcommands"]] == ["show", "convert", "check"]
    options = {it["name"]: it for it in commands["mutate"]["options"]}
    assert "--tests-in" not in options
    assert options["--format"]["choices"] == sorted(FORMATS)
