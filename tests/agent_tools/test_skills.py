"""Every example of the installed skills, run in order in a small project, with the server that `init` entered."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from attestd.cli.guide import topics
from attestd.cli.skills import SKILLS
from tests.agent_tools.support import connected, write_runs
from tests.support.agent_model import Reply
from tests.support.engine import BIN, ROOT, isolated_environment
from tests.support.provider import ScriptedProvider

PAGES = [path.relative_to(SKILLS).as_posix() for path in sorted(SKILLS.rglob("*.md"))]
OWN_TEST = """
from shop import answer
from attest import expect, watch

def test_looks_first(attest):
    with watch() as run:
        answer("Refund order A-17")
    attest.evaluate(expect(run).tool_called_before("find_order", "refund"))
"""


def model(request):
    """It refunds once more if the first refund does not say that it worked."""
    results = [each["content"] for each in request.body["messages"] if each["role"] == "tool"]
    if not results:
        return Reply(calls=[("find_order", {"order_id": "A-17"})])
    if "refunded" in results[-1] or len(results) == 3:
        return Reply("I have refunded 40 euros.")
    return Reply(calls=[("refund", {"order_id": "A-17", "euros": 40})])


class Shop:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment

    def run(self, line):
        command, _, code = line.partition("  # exits ")
        done = subprocess.run(
            command, shell=True, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == int(code or 0), f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def page(self, name):
        return (self.folder / ".claude/skills" / name).read_text()

    def examples(self, name):
        return [(each.info, each.content) for each in MarkdownIt().parse(self.page(name)) if each.type == "fence"]

    def do(self, language, text):
        if language == "json":
            return self.call((example := json.loads(text))["tool"], **example["arguments"])
        if language == "sh":
            return "".join(map(self.run, text.splitlines()))
        # Anything else is a file, which its first line names.
        return (self.folder / re.match(r"(?:#|//) (\S+)\n", text)[1]).write_text(text)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("shop"), tmp_path_factory.mktemp("skills") / "shop")
    write_runs(folder)
    (folder / "tests").mkdir()
    (folder / "tests/test_shop.py").write_text(OWN_TEST)
    (folder / "pytest.ini").write_text("[pytest]\naddopts = -p attest.plugin\n")
    with ScriptedProvider(model) as provider:
        environment = isolated_environment(
            folder.parent / "cache",
            PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}",
            OPENAI_BASE_URL=f"{provider.url}/v1",
            PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
        )
        shop = Shop(folder, environment)
        shop.run("attest init --skills --mcp")
        entry = json.loads((folder / ".mcp.json").read_text())["mcpServers"]["attest"]
        with connected(folder, environment, [entry["command"], *entry["args"]]) as shop.call:
            yield shop


def test_a_bad_run_becomes_a_failing_test_and_then_a_passing_one(shop):
    (shop.folder / "runs/incident.json").write_text(shop.run("python shop.py 'Refund order A-17'"))
    examples = [(kind, text.replace("bad.json", "incident.json")) for kind, text in shop.examples("attest/SKILL.md")]
    show, contract, (_, test), failing = examples
    assert sum("step" in line and "refund {" in line for line in shop.do(*show)["recorded_text"]) == 2
    rule, job = shop.do(*contract)["results"]
    assert (rule["status"], job["status"]) == ("hard_fail", "pass")

    # The skill's test is the tool's code, pasted.
    pasted = f"expect(run){rule['python']}{job['python']}"
    assert pasted == re.search(r"evaluate\((.*)\)", test)[1].replace('"', "'")
    shop.do("python", test)
    assert rule["explanation"] in shop.do(*failing)
    (failure,) = shop.call("list_failures")["failures"]
    explained = shop.call("explain_failure", result_id=failure["result_id"])
    assert [(it["status"], it["explanation"]) for it in explained["findings"]] == [("hard_fail", rule["explanation"])]
    assert any(line.startswith(">>") and "refund" in line for line in explained["recorded_text"])

    agent = shop.folder / "shop.py"
    with_bug = agent.read_text()
    try:
        agent.write_text(with_bug.replace("return {}", 'return {"refunded": True}'))
        shop.do("python", test.replace("watch()", "watch(replay=True)"))
        assert "1 passed" in shop.run(failing[1].partition("#")[0])
    finally:
        agent.write_text(with_bug)
    after = shop.call("list_failures")
    assert after["failures"] == []
    assert len(shop.call("compare")["fixed"]) == 1


@pytest.mark.parametrize("page", [page for page in PAGES if page != "attest/SKILL.md"])
def test_the_examples_run(shop, page):
    examples = shop.examples(page)
    if any(language == "ts" for language, _ in examples):
        if not (ROOT / "clients/ts/packages/vitest/dist").exists():
            pytest.skip("needs the TypeScript client: run `make setup-ts`")
        (shop.folder / "node_modules").symlink_to(ROOT / "clients/ts/node_modules")
        (shop.folder / "package.json").write_text('{"type": "module"}')
    answers = {}
    for language, text in examples:
        if "result_id" in text:  # a reader takes it from the reply before
            text = re.sub(r"\d+", str(answers["list_failures"]["failures"][0]["result_id"]), text)
        answer = shop.do(language, text)
        if language == "json":
            answers[tool := json.loads(text)["tool"]] = answer
            assert WHAT_THE_TEXT_SAYS[tool](answer), answer


WHAT_THE_TEXT_SAYS = {
    "suggest": lambda answer: answer["rules"],
    "mutate": lambda answer: any("python" in survivor for survivor in answer["survivors"]),
    "fixture_info": lambda answer: answer["redaction"]["clean"] and answer["exchanges"] == 4,
    "draft_contract": lambda answer: answer["verified"] and "hard_fail" in [it["status"] for it in answer["contracts"]],
    "list_failures": lambda answer: answer["failures"] and answer["causes"],
    "explain_failure": lambda answer: [it["assertion_id"] for it in answer["findings"]] == ["refunds-once"],
}


def test_what_the_prose_names_is_there(shop):
    text = "".join(map(shop.page, PAGES))
    statements = re.findall(r"\| `(\w+\(.*?\))` \|", text)
    assert len(statements) > 8
    assert shop.call("run_contract", trace_path="runs/bad.json", statements=statements)["summary"]["error"] == 0
    assert {*re.findall(r"attest guide ([a-z-]+)", text)} <= topics().keys()
    for page in PAGES:
        for link in re.findall(r"\]\((.*?)\)", shop.page(page)):
            assert (SKILLS / page).parent.joinpath(link).is_file()
