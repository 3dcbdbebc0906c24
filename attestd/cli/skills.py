"""`attestd skills`: procedures that teach a coding agent to test with Attest."""

import re
from pathlib import Path

from attestd.cli.command import CommandError, Parser, print_json
from attestd.cli.project_files import Plan, print_outcome

SKILLS = Path(__file__).parent / "templates" / "skills"
# Codex and Cursor read the first, and Claude Code the second.
_PLACES = (".agents/skills", ".claude/skills")


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd skills", description="Teach a coding agent to test with Attest.")
    listing = parser.add_command("list", "list the skills")
    installing = parser.add_command("install", f"write the skills to {' and '.join(_PLACES)}, over older copies")
    installing.add_argument("--dir", type=Path, metavar="DIR", help="the project (default: this folder)")
    for each in (listing, installing):
        each.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(arguments)
    if options.subcommand == "install":
        print_outcome(folder := options.dir or Path(), plan(folder).write(), options.json)
        return 0
    front_matters = (path.read_text("utf-8").split("---")[1] for path in sorted(SKILLS.glob("*/SKILL.md")))
    skills = [dict(re.findall(r"(?m)^(name|description): (.*)", text)) for text in front_matters]
    if options.json:
        print_json({"skills": skills})
    else:
        print("\n".join(f"{skill['name']}: {skill['description']}" for skill in skills))
    return 0


def plan(folder: Path) -> Plan:
    found = Plan(folder)
    for place in _PLACES:
        for path in sorted(SKILLS.rglob("*.md")):
            name = f"{place}/{path.relative_to(SKILLS).as_posix()}"
            if (folder / name).is_symlink():
                raise CommandError(f"{folder / name}: is a link, so nothing was written")
            found.add(name, path.read_bytes())
    return found
