"""`attestd guide`: print the manual. Each page is a topic, under its file's name."""

from pathlib import Path

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.files import FileProblem, read_text
from attestd.wire.display import did_you_mean

# Upstream Attest's topics that are no page's name here, and the page that covers each.
UPSTREAM_TOPICS = {
    "annotations": "gate",
    "baselines": "gate",
    "behavior-contracts": "assertions",
    "capture": "watch",
    "cli": "commands",
    "configuration": "settings",
    "continuous-eval": "adapters",
    "framework-adapters": "adapters",
    "mcp": "agents",
    "merge-gate": "gate",
    "multi-agent": "assertions",
    "parity": "differences",
    "plugins": "python",
    "policies": "policy",
    "replay": "watch",
    "selection": "gate",
    "simulation": "python",
    "statistical-verdicts": "gate",
    "trace-check": "adapters",
    "verdicts": "assertions",
    "viewer": "results",
    "world-fixtures": "worlds",
}
_PACKAGE = Path(__file__).parents[1]


def topics() -> dict[str, Path]:
    # A build copies docs/ into the package. A checkout has it beside the package.
    folder = _PACKAGE / "manual" if (_PACKAGE / "manual").is_dir() else _PACKAGE.parent / "docs"
    pages = {path.stem: path for path in sorted(folder.rglob("*.md"))}
    return pages | {topic: pages[page] for topic, page in UPSTREAM_TOPICS.items() if topic not in pages}


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd guide",
        description="Print a page of the manual, or list the topics. A link to NAME.md is the topic NAME.",
        epilog="Exit: 0 done, 1 the manual is damaged, 2 bad usage or an unknown topic.",
    )
    parser.add_argument(
        "topic", nargs="?", metavar="TOPIC", help="the page to print; without it, the topics are listed"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(arguments)
    known = topics()
    if options.topic is None:
        listed = [{"name": name, "title": _title(_read(path))} for name, path in known.items()]
        document: dict[str, object] = {"topics": listed}
        text = "".join(f"{each['name']:22}{each['title']}\n" for each in listed)
    elif (topic := options.topic.partition(".md")[0].rpartition("/")[2]) in known:
        text = _read(known[topic])
        document = {"topic": topic, "title": _title(text), "markdown": text}
    else:
        mistake = f"unknown topic {topic!r}{did_you_mean(topic, known)}"
        raise CommandError(f"{mistake}. The topics are: {', '.join(sorted(known))}", BAD_USAGE)
    if options.json:
        print_json(document)
    else:
        print(text, end="")
    return 0


def _read(path: Path) -> str:
    with exit_with(1, FileProblem):
        return read_text(path)


def _title(markdown: str) -> str:
    return markdown.partition("\n")[0].removeprefix("# ")
