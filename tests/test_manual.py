"""Every link in the Markdown files leads somewhere, and so does every page that other files name."""

import re
import subprocess
from functools import cache

from attestd.agent_tools.failures import ADVICE
from attestd.cli.guide import topics
from tests.support.engine import ROOT

# These name pages of other projects, or of an earlier release.
INVENTED_PAGES = (
    "tests/client/test_released_examples.py",
    "tests/gate/test_selection.py",
    "tests/models/test_conduct.py",
    "tests/review/",
)


@cache
def tracked_texts():
    listed = subprocess.check_output(["git", "grep", "-Ilz", "--untracked", ""], cwd=ROOT, text=True)
    return {name: (ROOT / name).read_text(encoding="utf-8", errors="replace") for name in listed.split("\0")[:-1]}


def prose(markdown):
    return re.sub(r"^ *```.*?^ *```", "", markdown, flags=re.MULTILINE | re.DOTALL)


@cache
def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(target, page):
    name, _, anchor = target.partition("#")
    path = (page.parent / name).resolve() if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_link_resolves():
    links = [
        (name, target)
        for name, text in tracked_texts().items()
        if name.endswith(".md")
        for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(text)))
    ]
    assert len(links) > 300
    assert [(name, target) for name, target in links if not resolves(target, ROOT / name)] == []


def test_every_page_that_a_file_names_exists():
    named = [
        (name, page)
        for name, text in tracked_texts().items()
        if not name.startswith(INVENTED_PAGES)
        for page in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text)
    ]
    assert len(named) > 30
    assert [(name, page) for name, page in named if not resolves(page, ROOT / "README.md")] == []


def test_every_topic_that_a_message_names_exists():
    named = {it for text in tracked_texts().values() for it in re.findall(r"`attestd? guide ([a-z-]+)`", text)}
    assert {"formats"} <= named | {topic for topic, _ in ADVICE.values()} <= topics().keys()


def test_no_two_pages_are_the_same_topic():
    assert set(topics().values()) == set((ROOT / "docs").rglob("*.md"))
