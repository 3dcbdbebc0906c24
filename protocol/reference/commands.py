"""Every command and pytest option, as its own parser describes it."""

import argparse
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any, cast

from attest import plugin
from attestd.cli import world_init
from attestd.cli.command import Parser, parser_of
from attestd.cli.help import exit_codes, help_of, parsers, shown_arguments
from attestd.cli.main import BUILT_IN, COMMANDS
from protocol.reference.source import described, plain, table


def _sentence(text: str) -> str:
    return plain(text[0].upper() + text[1:]).removesuffix(".") + "."


def _value(action: argparse.Action) -> str:
    """How the action's value is written in a usage line."""
    name = action.metavar or ("|".join(map(str, action.choices)) if action.choices else action.dest.upper())
    name = name if isinstance(name, str) else " ".join(name)
    forms: dict[object, str] = {0: "", "?": f"[{name}]", "*": f"[{name}...]", "+": f"{name}...", "...": f"{name}..."}
    return forms.get(action.nargs, name)


def _options(actions: Iterable[argparse.Action], owner: str) -> str:
    rows = []
    for action in actions:
        written = f"{', '.join(action.option_strings)} {_value(action)}".strip()
        meaning = plain(described(help_of(action), f"{owner} {written}"))
        rows.append([f"`{written}`", meaning + (" (required)" if action.option_strings and action.required else "")])
    return table(["Option", "Meaning"], rows)


def _usage(name: str, parser: Parser) -> str:
    if parser.usage:
        return "\n".join(line.strip() % {"prog": f"attest {name}"} for line in parser.usage.splitlines())
    actions = shown_arguments(parser)
    words = [f"{it.option_strings[-1]} {_value(it)}".strip() for it in actions if it.option_strings and it.required]
    words += ["[OPTIONS]"] * any(it.option_strings and not it.required for it in actions)
    return " ".join(["attest", name, *words, *(_value(it) for it in actions if not it.option_strings)])


def _command(name: str, parser: Parser, summary: str | None, parent: Parser | None = None) -> Iterator[str]:
    actions, subcommands = shown_arguments(parser), parser.subcommands()
    yield f"{'####' if parent else '###'} `{name}`"
    yield _sentence(described(parser.description or summary, name))
    if actions or not subcommands:
        yield f"```text\n{_usage(name, parser)}\n```"
        if actions:
            yield _options(actions, name)
    if notes := (parser.epilog or "").partition("Exit")[0].strip():
        yield plain(notes)
    codes = exit_codes(parser, parent)
    if not parent or codes != exit_codes(parent):
        yield table(["Exit code", "Meaning"], [[str(it["code"]), plain(it["meaning"])] for it in codes])
    for word, subcommand in subcommands.items():
        yield from _command(f"{name} {word}", subcommand, None, parser)


def commands() -> Iterator[str]:
    found = parsers(COMMANDS, BUILT_IN)
    rows = [[f"[`{name}`](#{name})", _sentence(described(summary, name))] for name, (summary, _) in found.items()]
    yield table(["Command", "What it does"], rows)
    for name, (summary, parser) in found.items():
        yield from _command(name, parser, summary)
        if name == "world":  # it has a parser of its own, since `world` also runs without a subcommand
            yield from _command("world init", parser_of(world_init.main), None, parser)


def pytest_options() -> Iterator[str]:
    parser = Parser()
    group = SimpleNamespace(addoption=parser.add_argument)
    plugin.pytest_addoption(cast(Any, SimpleNamespace(getgroup=lambda *_: group)))
    yield _options(shown_arguments(parser), "pytest")
    markers = [marker.partition(": ") for marker in plugin._MARKERS]
    rows = [[f"`@pytest.mark.{name}`", plain(described(text, name))] for name, _, text in markers]
    yield table(["Marker", "Meaning"], rows)
