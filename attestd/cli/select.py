"""`attestd select`: the test files that a change can affect."""

import os
import sys
from pathlib import Path

from attestd.cli.command import Parser, exit_with, print_json
from attestd.review.git import GitProblem, Repository
from attestd.selection.choosing import select
from attestd.wire.display import printable


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd select",
        description="Print the test files that the changes since a commit can affect: one a line, `all`, or nothing.",
        epilog="Example: attestd select --base origin/main",
    )
    parser.add_argument("--base", required=True, metavar="REF", help="the branch or commit that the change is for")
    parser.add_argument("--repo", type=Path, metavar="DIR", help="the project's folder (default: the current one)")
    parser.add_argument(
        "--json", action="store_true", help="with the reasons, as `policy evaluate --selection` reads it"
    )
    options = parser.parse_args(arguments)
    if options.base.startswith("-"):
        parser.error("--base takes a branch or a commit, which cannot start with '-'")
    if not (folder := (options.repo or Path()).resolve()).is_dir():
        parser.error(f"--repo: {options.repo} is not a folder")
    with exit_with(1, GitProblem):
        repository = Repository(options.base, folder)
        changed, files = repository.changed_paths(), repository.working_files()
    # The shell makes the file of `> selection.json` before this runs, and as a change it would select everything.
    changed = {path for path in changed if not _is_our_output(repository.root / path)}
    selection = select(repository.root, folder.relative_to(repository.root).as_posix(), changed, files)
    # A name that cannot be printed as it is would reach the test runner as another.
    if any(printable(name) != name for name in selection.tests):
        selection.mode, selection.tests = "all", []
    for reason in selection.reasons:
        reason.path = reason.path.encode(errors="backslashreplace").decode()
    if options.json:
        print_json(selection)
    elif lines := ["all"] if selection.mode == "all" else selection.tests:
        print("\n".join(lines))
    return 0


def _is_our_output(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False
