"""`attestd world init`: draft a world from an OpenAPI description."""

from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, refuse_overwriting
from attestd.files import FileProblem, replacing
from attestd.wire.display import printable
from attestd.world.openapi import draft_world


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd world init",
        description="Draft a world from a service's OpenAPI 3.0 or 3.1 description, and say what was left out.",
        epilog="Exit: 0 written, 2 bad usage or nothing to draft.",
    )
    parser.add_argument("description", type=Path, help="YAML or JSON; $ref never reads the network")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.world.yaml, in the current folder")
    parser.add_argument(
        "--path", action="append", default=[], metavar="PREFIX", help="only this path and those below it; repeatable"
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it is there")
    options = parser.parse_args(arguments)
    out = options.out or Path(f"{options.description.stem}.world.yaml")
    refuse_overwriting(out, [options.description], BAD_USAGE)
    if out.suffix.lower() == ".json":
        parser.error("the draft is YAML; name it .yaml")
    if out.exists() and not options.force:
        raise CommandError(f"{out} is there already; pass --force to replace it, or --out", BAD_USAGE)
    with exit_with(BAD_USAGE, FileProblem):
        draft = draft_world(options.description, options.path)
        with replacing(out) as file:
            file.write(draft.text.encode())
    print(printable(f"wrote {out}: {', '.join(draft.resources)}"))
    for title, notes in (("Left out", draft.left_out), ("Unlike the service", draft.differences)):
        if notes:
            print(f"\n{title}:", *notes, sep="\n  ")
    return 0
