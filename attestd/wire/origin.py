"""Which project, branch and commit a run belongs to.

A shared daemon cannot see its client's folder, so the TypeScript client applies the same tables in `engine/origin.ts`.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PROJECT_MARKERS = ("pyproject.toml", "setup.py", "pytest.ini", "package.json", ".git")
# GitHub's and GitLab's. Their checkouts are on no branch.
CI_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
REMOTE_URL = r'(?m)^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)'
# Without the scheme, the host, and any password before it.
REPOSITORY_IN_URL = r"^(?:\w+://[^/]*/|[^/]*:)?(.*?)(?:\.git)?/*$"


def found_project() -> str:
    """The nearest folder that has a project's file: by its place in a repository that has a remote, or by its path."""
    try:
        here = Path.cwd()
    except OSError:
        return "unknown"
    folders = [here, *here.parents]
    root = next((each for each in folders if any(os.path.exists(each / name) for name in PROJECT_MARKERS)), here)
    checkout = next((each for each in folders if os.path.exists(each / ".git")), None)
    if checkout and (repository := _repository(checkout / ".git")):
        return "/".join([repository, *root.relative_to(checkout).parts])
    return root.as_posix().encode(errors="replace").decode()


def _repository(git: Path) -> str:
    with suppress(OSError, ValueError):
        if git.is_file():  # a worktree or a submodule
            git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
            if (git / "commondir").exists():
                git /= (git / "commondir").read_text("utf-8").strip()
        if remote := re.search(REMOTE_URL, (git / "config").read_text("utf-8", "replace")):
            return re.sub(REPOSITORY_IN_URL, r"\1", remote[1])
    return ""


def origin_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables as they are set, or else as this folder shows them. What is not known is empty."""
    import subprocess  # slow to import, and most processes never get here

    commit = branch = ""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=5)
        commit, branch = done.stdout.decode(errors="replace").split()
    if branch in ("", "HEAD"):
        branch = next(filter(None, map(environ.get, CI_BRANCH_VARIABLES)), "")
    found = {"ATTEST_PROJECT": found_project(), "ATTEST_BRANCH": branch, "ATTEST_COMMIT": commit}
    return {name: environ.get(name, "").strip() or value for name, value in found.items()}
