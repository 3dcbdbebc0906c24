"""`attestd help --json`: every command, as its own parser describes it."""

import argparse
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from attestd.cli.command import BAD_USAGE, Parser, parser_of, print_json

# An epilog gives the exit codes as "Exit: 0 passed, 1 failed."
_EXIT_CODE = re.compile(r"(\d+) (.+?)(?:[,;] (?=\d+ )|\.$)")


def print_commands(commands: Mapping[str, tuple[str, str]], built_in: Mapping[str, str]) -> None:
    parsers = {name: (summary, parser_of(import_module(module).main)) for name, (module, summary) in commands.items()}
    for name, summary in built_in.items():
        parsers[name] = summary, Parser(epilog=f"Exit: 0 done, {BAD_USAGE} bad usage.")
        parsers[name][1].add_argument("--json", action="store_true", help="print JSON")
    print_json({"commands": [_described(name, summary, parser) for name, (summary, parser) in parsers.items()]})


def _described(name: str, summary: str | None, parser: Parser) -> dict[str, Any]:
    options = [_option(it) for it in parser.arguments() if it.help != argparse.SUPPRESS and it.dest != "help"]
    found = {"name": name, "summary": summary, "exit_codes": _exit_codes(parser), "options": options}
    if subcommands := parser.subcommands():
        return found | {"subcommands": [_described(word, it.description, it) for word, it in subcommands.items()]}
    # Upstream names a file with the schema of the command's JSON. There is none here.
    return found | {"schema": None}


def _exit_codes(parser: Parser) -> list[dict[str, Any]]:
    """A command with one subcommand has that one's."""
    subcommands = [*parser.subcommands().values()]
    parsers = [parser, *subcommands * (len(subcommands) == 1)]
    stated = re.search(r"Exit(?: codes)?: (.*)", "\n".join(each.epilog or "" for each in parsers))
    codes = {int(code): meaning for code, meaning in _EXIT_CODE.findall(stated[1])} if stated else {}
    codes = codes or {0: "done", 1: "it failed, and stderr has the cause"}
    if "usage" not in (meaning := codes.get(parser.usage_exit_code, "")):
        codes[parser.usage_exit_code] = f"{meaning}, or bad usage" if meaning else "bad usage"
    return [{"code": code, "meaning": meaning} for code, meaning in sorted(codes.items())]


def _option(action: argparse.Action) -> dict[str, Any]:
    choices = [*map(str, action.choices or ())]
    return {
        "name": max(action.option_strings, key=len, default=None) or action.metavar or action.dest,
        "help": (action.help or "") % (vars(action) | {"choices": ", ".join(choices)}),
        "takes_value": action.nargs != 0,
        "required": action.required,
    } | ({"choices": choices} if choices else {})
