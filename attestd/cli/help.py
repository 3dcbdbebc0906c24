"""`attestd help --json`: every command, as its own parser describes it."""

import argparse
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from attestd.cli.command import BAD_USAGE, Parser, parser_of, print_json

# An epilog gives the exit codes as "Exit: 0 passed, 1 failed."
_EXIT_CODE = re.compile(r"(\d+) (.+?)(?:[,;] (?=\d+ )|\.$)")


def parsers(commands: Mapping[str, tuple[str, str]], built_in: Mapping[str, str]) -> dict[str, tuple[str, Parser]]:
    found = {name: (summary, parser_of(import_module(module).main)) for name, (module, summary) in commands.items()}
    for name, summary in built_in.items():
        found[name] = summary, Parser(epilog=f"Exit: 0 done, {BAD_USAGE} bad usage.")
        found[name][1].add_argument("--json", action="store_true", help="print JSON")
    return found


def print_commands(commands: Mapping[str, tuple[str, str]], built_in: Mapping[str, str]) -> None:
    print_json({"commands": [_described(name, *each) for name, each in parsers(commands, built_in).items()]})


def shown_arguments(parser: Parser) -> list[argparse.Action]:
    return [it for it in parser.arguments() if it.help != argparse.SUPPRESS and it.dest != "help"]


def help_of(action: argparse.Action) -> str:
    return (action.help or "") % (vars(action) | {"choices": ", ".join(map(str, action.choices or ()))})


def _described(name: str, summary: str | None, parser: Parser, parent: Parser | None = None) -> dict[str, Any]:
    options = [_option(it) for it in shown_arguments(parser)]
    found = {"name": name, "summary": summary, "exit_codes": exit_codes(parser, parent), "options": options}
    if subcommands := parser.subcommands():
        return found | {
            "subcommands": [_described(word, it.description, it, parser) for word, it in subcommands.items()]
        }
    # Upstream names a file with the schema of the command's JSON. There is none here.
    return found | {"schema": None}


def exit_codes(parser: Parser, parent: Parser | None = None) -> list[dict[str, Any]]:
    """A command with one subcommand has that one's, and a subcommand that states none has its parent's."""
    subcommands = [*parser.subcommands().values()]
    stating = [parser, *subcommands * (len(subcommands) == 1), parent or parser]
    stated = re.search(r"Exit(?: codes)?: (.*)", "\n".join(each.epilog or "" for each in stating))
    codes = {int(code): meaning for code, meaning in _EXIT_CODE.findall(stated[1])} if stated else {}
    codes = codes or {0: "done", 1: "it failed, and stderr has the cause"}
    if "usage" not in (meaning := codes.get(parser.usage_exit_code, "")):
        codes[parser.usage_exit_code] = f"{meaning}, or bad usage" if meaning else "bad usage"
    return [{"code": code, "meaning": meaning} for code, meaning in sorted(codes.items())]


def _option(action: argparse.Action) -> dict[str, Any]:
    choices = [*map(str, action.choices or ())]
    return {
        "name": max(action.option_strings, key=len, default=None) or action.metavar or action.dest,
        "help": help_of(action),
        "takes_value": action.nargs != 0,
        "required": action.required,
    } | ({"choices": choices} if choices else {})
