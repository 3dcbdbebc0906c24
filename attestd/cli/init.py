"""`attest init`: a sample test that passes offline, a policy and, if asked, a CI workflow. It overwrites nothing.

`--skills` and `--mcp` also do what `skills install` and `mcp install` do, which keep their own files up to date.
"""

from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

from attestd.cli import mcp_install, skills
from attestd.cli.command import CommandError, Parser, print_json
from attestd.cli.project_files import Outcome, outcome_lines

_POLICY = "attest.policy.yaml"
_WORKFLOW = ".github/workflows/attest.yml"
_SAMPLE = "tests/test_my_agent.py"


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attest init", description="Write a sample test and a policy here, unless they exist.")
    parser.add_argument("--ci", choices=["github"], help="also write a workflow: tests, gate and summary")
    parser.add_argument("--skills", action="store_true", help="also install the skills for coding agents")
    parser.add_argument("--mcp", action="store_true", help="also enter the MCP server in coding agents' settings")
    parser.add_argument("--json", action="store_true", help="print {created, updated, skipped}")
    options = parser.parse_args(arguments)
    templates = {_POLICY: ["policy"], _SAMPLE: ["sample"]}
    if options.ci:
        templates |= {_POLICY: ["policy", "baseline_rules"], _WORKFLOW: ["workflow"]}
    plans = [skills.plan(Path())] if options.skills else []
    plans += [mcp_install.plan(Path(), mcp_install.python_command(Path()))] if options.mcp else []
    created = [name for name, parts in templates.items() if _create(Path(name), "".join(map(_template, parts)))]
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
    print(f"\nRun the sample: pytest {_SAMPLE}")
    if _WORKFLOW in created:
        print("For the workflow, set the repository variable ATTESTD_SOURCE to attestd's git+https:// URL.")
    return 0


def _template(name: str) -> str:
    return files("attestd.cli").joinpath("templates", f"{name}.txt").read_text(encoding="utf-8")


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
