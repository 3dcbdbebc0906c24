"""What an .attestignore excludes does not depend on where the command runs."""

import json
import os
import subprocess
from itertools import product
from pathlib import Path
from random import Random

import pytest

from attestd.review.exclusions import Exclusions
from attestd.review.ignore_files import from_root
from attestd.review.inputs import FileRead
from tests.review.support import judge, output, pull_request
from tests.support.engine import BIN, isolated_environment

NAMES = ["a", "a.key", "in/a", "in/b.key", "in/deep/a", "priv/b", "in/priv/b", "!b"]
PATTERNS = [
    *("a", "/a", "in/a", "priv/", "/priv/ ", "**/a", "in/**", r"\!b", "*"),
    *("*.key\n!b.key", "in/\n!a", "in/*\n!in/a", "in/**\n!in/a", "*\n!*/\n!a", "*.key\n!in/"),
    *("[[:lower:]].key", "[![:digit:]]", "[]a]", "*.key\nin\n!in", "*\n!*/\n!*.key"),
]


@pytest.mark.parametrize("folder", ["", "sub", "one/[t]wo *"])
@pytest.mark.parametrize("lines", PATTERNS)
def test_a_folders_patterns_mean_what_git_takes_them_for(tmp_path, git, folder, lines):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / ".gitignore").write_text(lines)
    paths = [str(Path(place, name)) for place, name in product(["", "other", folder], NAMES)]
    exclusions = Exclusions([from_root(line, Path(folder)) for line in lines.splitlines()])
    assert [path for path in paths if exclusions.covers(path)] == ignored_by_git(tmp_path, paths)


def test_any_lines_mean_what_git_takes_them_for(tmp_path, git):
    rng = Random(7)
    levels = [
        "a",
        "b",
        "1",
        "*",
        "**",
        "?",
        "a*",
        "*.k",
        "[a-b]",
        "[!a]",
        "[[:digit:]]",
        "[a-]",
        "a[/.]k",
        r"\*",
        "a**b",
        "a\\ ",
    ]
    names = ["a", "b", "1", "a.k", "a ", "*", "-"]
    paths = ["/".join(parts) for depth in (1, 2, 3) for parts in product(names, repeat=depth)]

    def line():
        body = "/".join(rng.choices(levels, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + body + rng.choice(["", "", "/", " "])

    for _ in range(200):
        lines = [line() for _ in range(rng.randint(1, 5))]
        (tmp_path / ".gitignore").write_text("\n".join(lines))
        assert [*filter(Exclusions(lines).covers, paths)] == ignored_by_git(tmp_path, paths), lines


@pytest.mark.parametrize(
    ("read", "is_withheld"),
    [
        *(
            ({"tool": "grep", "output": f"a.py:1:x\n{line}"}, True)
            for line in ("db/dump-2024-01-05.sql:3:k", "us-east-1-prod/.env:k", "HEAD:.env:3:k", r"C:\repo\.env:3:k")
        ),
        ({"tool": "grep", "output": r'"caf\303\251.sql":3:k'}, True),
        ({"tool": "grep", "output": ".env\r\n3:k\r\n"}, True),
        ({"tool": "grep", "output": "secrets.yml:3:k", "arguments": {"path": "config"}}, True),
        ({"arguments": {"file_path": ".env"}}, True),
        ({"arguments": {"paths": ["a.py", "config/secrets.yml"]}}, True),
        ({"tool": "grep", "output": "a.py:1:load('.env')\n--\nb.py:2:x.sql", "arguments": {"pattern": ".env"}}, False),
    ],
)
def test_a_read_of_an_excluded_file_is_withheld(read, is_withheld):
    assert Exclusions(["*.sql", ".env", "config/secrets.yml"]).withholds(FileRead(**read)) is is_withheld


def ignored_by_git(root, paths):
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "check-ignore", "--no-index", "--", *paths]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def sent_from(tmp_path, cache_dir, provider):
    provider.play(judge(write={"issues": [], "summaries": []}))

    def review(folder, *arguments):
        env = isolated_environment(cache_dir, **provider.environment())
        subprocess.run([BIN / "attest", "review", *arguments], cwd=tmp_path / folder, env=env, capture_output=True)
        return "".join(request.prompt for request in provider.requests)

    return review


@pytest.mark.parametrize("folder", [".", "billing", "other"])
def test_every_file_of_the_base_applies(tmp_path, commit, sent_from, folder):
    commit({".attestignore": b"secret/", "billing/.attestignore": b"/priv/\ndata/k", "other/a.py": b"a = 1\n"})
    hidden = dict.fromkeys(["secret/k", "billing/secret/k", "billing/priv/k", "billing/data/k"], b"HIDDEN = 1\n")
    commit({**hidden, "priv/k.py": b"SHOWN = 1\n", "priv/.attestignore": b"*"})
    sent = sent_from(folder, "--base=HEAD~")
    assert ("HIDDEN" in sent, "SHOWN" in sent) == (False, True)


def test_an_untracked_file_and_a_typed_path_apply(tmp_path, commit, sent_from):
    commit({"billing/a.py": b"a = 1\n"})
    commit({"billing/priv/k": b"HIDDEN = 1\n", "other/k": b"HIDDEN = 2\n", "a.py": b"SHOWN = 1\n"})
    (tmp_path / "other/.attestignore").write_text("k")
    sent = sent_from("billing", "--base=HEAD~", "--exclude=priv/k")
    assert ("HIDDEN" in sent, "SHOWN" in sent) == (False, True)


@pytest.mark.parametrize("folder", [".", "billing", "billing/priv"])
def test_they_apply_to_a_document_too(tmp_path, commit, sent_from, folder):
    texts = {"secret/k": "HIDDEN", "billing/priv/k": "HIDDEN", "other/test.key": "HIDDEN", "a.py": "SHOWN"}
    diffs = {name: f"@@ -0,0 +1 @@\n+{text} = 1\n" for name, text in texts.items()}
    document = {"pr": pull_request(diffs=diffs, changed_files=list(diffs)), "outputs": [output(diffs=diffs)]}
    rules = {".attestignore": b"secret/\n*.key", "billing/.attestignore": b"/priv/\n!test.key"}
    commit({**rules, "billing/priv/k": b"", "pr.json": json.dumps(document).encode()})
    sent = sent_from(folder, tmp_path / "pr.json")
    assert ("HIDDEN" in sent, "SHOWN" in sent) == (False, True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (b"[z-a]", "sub/.attestignore: a pattern has a bad character range"),
        (b"a\n" * 1001, "at most 1000"),
        (b"[[:nope:]]", "unknown character class: [:nope:]"),
        (b"a\\", "escapes nothing"),
    ],
    ids=["range", "many", "class", "backslash"],
)
def test_unusable_patterns_are_named(attestd, commit, lines, message):
    commit({"sub/.attestignore": lines})
    commit({"a.py": b"a = 1\n"})
    done = attestd("review", "--base=HEAD~")
    assert (done.returncode, message in done.stderr) == (2, True)
