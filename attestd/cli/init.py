"""`attest init`: a sample test that passes offline, a policy and, if asked, a CI workflow. It overwrites nothing.

`--skills` and `--mcp` also do what `skills install` and `mcp install` do, which keep their own files up to date.
"""

import re
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

from attestd.cli import mcp_install, skills
from attestd.cli.command import CommandError, Parser, print_json
from attestd.cli.project_files import Outcome, outcome_lines

_POLICY = "attest.policy.yaml"
_WORKFLOW = ".github/workflows/attest.yml"
# By language: the sample's file, and the command that runs it.
_SAMPLES = {
    "python": ("tests/test_my_agent.py", "pytest"),
    "typescript": ("tests/my-agent.test.ts", "npx vitest run"),
}


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attest init", description="Write a sample test and a policy here, unless they exist.")
    parser.add_argument("--ci", choices=["github"], help="also write a workflow: tests, gate and summary")
    parser.add_argument("--skills", action="store_true", help="also install the skills for coding agents")
    parser.add_argument("--mcp", action="store_true", help="also enter the MCP server in coding agents' settings")
    parser.add_argument(
        "--tests-in", choices=list(_SAMPLES), default="python", help="the tests' language; `npx attest` sets it"
    )
    parser.add_argument("--json", action="store_true", help="print {created, updated, skipped}")
    options = parser.parse_args(arguments)
    language = options.tests_in
    sample, runner = _SAMPLES[language]
    templates = {_POLICY: ["policy"], sample: [f"sample_{language}"]}
    if options.ci:
        templates |= {_POLICY: ["policy", "baseline_rules"], _WORKFLOW: ["workflow"]}
    plans = [skills.plan(Path())] if options.skills else []
    server = mcp_install.python_command if language == "python" else mcp_install.node_command
    plans += [mcp_install.plan(Path(), server(Path()))] if options.mcp else []
    created = [name for name, parts in templates.items() if _create(Path(name), _text_of(parts, language))]
    installed = [plan.write() for plan in plans]
    if options.json:
        whole: Outcome = {"created": created, "updated": [], "skipped": [it for it in templates if it not in created]}
        for word, names in (entry for outcome in installed for entry in outcome.items()):
            whole.setdefault("skipped" if word == "unchanged" else word, []).extend(names)
        print_json(whole)
        return 0
    for name in templates:
        print(f"created {name}" if name in created else f"skipped {name}: it exists")
    for outcome in installed:
        print("\n".join(outcome_lines(outcome)))
    print(f"\nRun the sample: {runner} {sample}")
    if _WORKFLOW in created:
        print("For the workflow, set the repository variable ATTESTD_SOURCE to attestd's git+https:// URL.")
    return 0


def _text_of(templates: list[str], language: str) -> str:
    """A template's line that starts with `python|` or `typescript|` is only for that language."""
    folder = files("attestd.cli").joinpath("templates")
    text = "".join(folder.joinpath(f"{name}.txt").read_text(encoding="utf-8") for name in templates)
    return re.sub(r"(?m)^(python|typescript)\|(.*\n)", lambda line: line[2] if line[1] == language else "", text)


def _create(path: Path, text: str) -> bool:
    """False if something of that name is there already, even a broken link."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CommandError(f"{path.parent}: cannot be made a folder: {error.strerror}") from None
    try:
        with ExitStack() as undo, path.open("x", encoding="utf-8", newline="\n") as file:
            # The next try would keep a part of the file, and an empty policy forbids nothing.
            undo.callback(path.unlink)
            file.write(text)
            file.flush()
            undo.pop_all()
    except FileExistsError:
        return False
    except OSError as error:
        raise CommandError(f"{path}: cannot be written: {error.strerror}") from None
    return True
