"""Reads a pull request from git: the commits of HEAD that a base lacks. For the command line only."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from attestd.files import FileProblem, read_text, text_of
from attestd.review.diffs import Diff
from attestd.review.inputs import PullRequest

# Whatever the user's configuration says. `--text` keeps a .gitattributes, or one NUL byte, from hiding a source file.
_DIFF = (
    *("diff-tree", "-r", "--no-color", "--no-ext-diff", "--no-textconv", "--text"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", "--ignore-submodules=none"),
)
_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
# The share of a binary file's characters that are NUL or not UTF-8, at the least.
_BINARY_SHARE = 0.05
# Too long to come about by chance in compressed data, and shorter than an order to a reviewer.
_READABLE = re.compile(r"[^\0-\x08\x0e-\x1f\x7f-\x9f\ufffd]{24,}")


class GitProblem(ValueError):
    """The message names the cause."""


class Repository:
    def __init__(self, base: str, folder: Path | None = None) -> None:
        self._base_name = base
        self.root = folder or Path.cwd()
        self.root = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
        self._base, self.head = self._commit(base), self._commit("HEAD")

    def _fork(self) -> str:
        no_history = f"{self._base_name} and HEAD share no commit; in a shallow clone, fetch the whole history"
        return self._git("merge-base", self._base, self.head, problem=no_history).decode().strip()

    def changed_paths(self) -> set[str]:
        """What differs in the working tree since HEAD left the base, new files included. A rename gives both paths."""
        options = ("--name-only", "--no-renames", "--no-relative", "--ignore-submodules=none")
        return {*self._paths("diff", *options, self._fork(), "--"), *self._untracked()}

    def working_files(self) -> list[str]:
        return self._paths("ls-files") + self._untracked()

    def _untracked(self) -> list[str]:
        return self._paths("ls-files", "--others", "--exclude-standard")

    def _paths(self, command: str, *arguments: str) -> list[str]:
        return os.fsdecode(self._git(command, "-z", *arguments)).split("\0")[:-1]

    def pull_request(self, is_excluded: Callable[[str], bool]) -> PullRequest:
        fork = self._fork()
        diffs = self._diffs(fork, "--find-renames")
        renames = {path: diff for path, text in diffs.items() if (diff := Diff(text)).renamed_from}
        # No line of a file that leaves an excluded place has been scanned, so all of them count as added.
        if arrivals := [path for path, diff in renames.items() if is_excluded(diff.renamed_from or "")]:
            whole = self._diffs(fork, "--no-renames", "--diff-filter=AT")
            for path in arrivals:
                diffs[path] = renames[path].header + "".join(hunk.text for hunk in Diff(whole[path]).hunks)
        log = self._git("log", "-z", "--reverse", "--no-show-signature", "--format=%B", f"{fork}..{self.head}")
        messages = [text for message in log.decode(errors="replace").split("\0") if (text := message.strip())]
        title = messages[0].partition("\n")[0] if messages else None
        return PullRequest(diffs=diffs, changed_files=list(diffs), title=title, commit_messages=messages)

    def _diffs(self, fork: str, *options: str) -> dict[str, str]:
        fields = iter(self._git(*_DIFF, *options, "--name-status", "-z", fork, self.head).split(b"\0")[:-1])
        patches = iter(_FILE_START.split(self._git(*_DIFF, *options, "--patch", fork, self.head))[1:])
        diffs = {}
        for status in fields:
            path = [next(fields) for _ in range(2 if status.startswith((b"R", b"C")) else 1)][-1]
            # A file that becomes a link, or the reverse, is deleted in one patch and created in the next.
            own = [next(patches) for _ in range(2 if status == b"T" else 1)]
            diffs[path.decode(errors="backslashreplace")] = "".join(map(_as_text, own))
        return diffs

    def trusted_text(self, path: Path) -> str:
        """A file as the pull request cannot have changed it: from the base, unless git does not track it."""
        name = self._name_of(path)
        if name and (text := self._text_at_base(name)) is not None:
            return text
        if name and self._is_in_head(name):
            raise FileProblem(f"{path}: is not in {self._base_name}, and a pull request cannot bring its own rules")
        return read_text(path)

    def has_trusted(self, path: Path) -> bool:
        if not (name := self._name_of(path)):
            return path.is_file()
        return self._text_at_base(name) is not None or (path.is_file() and not self._is_in_head(name))

    def trusted_files(self) -> list[Path]:
        """Those of the base, and those that git neither tracks nor ignores."""
        return [*map(Path, self._files(self._base) + self._untracked())]

    def _files(self, commit: str) -> list[str]:
        return self._paths("ls-tree", "-r", "--name-only", commit)

    def _name_of(self, path: Path) -> str | None:
        """Its path from the root, if it lies in the repository. Links inside it are the pull request's to change."""
        absolute = Path(os.path.abspath(path))
        for folder in reversed(absolute.parents):
            if (real := folder.resolve()).is_relative_to(self.root):
                return (real / absolute.relative_to(folder)).relative_to(self.root).as_posix()
        return None

    def _is_in_head(self, name: str) -> bool:
        """The file is, or a link or submodule on the way to it. In any case, since many file systems ignore that."""
        tracked = map(str.casefold, self._files(self.head))
        path = Path(name.casefold())
        return not {each.as_posix() for each in (path, *path.parents)}.isdisjoint(tracked)

    def _text_at_base(self, name: str) -> str | None:
        """None if the base has no such file."""
        request = os.fsencode(f"{self._base}:{name}\n")
        header, _, content = self._git("cat-file", "--batch", "--follow-symlinks", stdin=request).partition(b"\n")
        if header.split()[1:2] != [b"blob"]:
            return None
        return text_of(content[:-1], f"{name} in {self._base_name}")

    def _commit(self, name: str) -> str:
        problem = f"git knows no commit {name!r}; check its spelling, or fetch it"
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return self._git(*arguments, problem=problem).decode().strip()

    def _git(self, *arguments: str, problem: str = "", stdin: bytes = b"") -> bytes:
        settings = ("-c", "core.quotePath=false", "-c", "i18n.logOutputEncoding=utf-8")
        try:
            done = subprocess.run(["git", *settings, *arguments], cwd=self.root, input=stdin, capture_output=True)
        except OSError as error:
            raise GitProblem(f"git cannot be run: {error.strerror}") from None
        if done.returncode:
            raise GitProblem(problem or f"git: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout


def _as_text(patch: bytes) -> str:
    """Without NULs, which also makes Latin text in UTF-16 legible."""
    header, marker, body = patch.decode(errors="replace").partition("\n@@")
    is_binary = "\0" in body and body.count("\0") + body.count("\ufffd") > len(body) * _BINARY_SHARE
    text = f"{header}{marker}{body}".replace("\0", "").replace("\r\n", "\n")
    return f"{header}\nBinary files differ\n{''.join(_readable_hunks(Diff(text)))}" if is_binary else text


def _readable_hunks(diff: Diff) -> Iterator[str]:
    """Padding can make any file look binary, so the stretches of text in one are kept for the scan."""
    for hunk in diff.hunks:
        text, line, counted = "\n".join(hunk.side("+ ")), hunk.first_line, 0
        for found in _READABLE.finditer(text):
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            yield f"@@ -0,0 +{line} @@\n+" + found[0].replace("\n", "\n+") + "\n"
