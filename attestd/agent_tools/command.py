"""`attestd mcp`: serve the tools, list them, or enter the server in the coding agents' settings."""

import argparse
import gc
import json
import os
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from attestd.cli import mcp_install
from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json
from attestd.cli.project_files import print_outcome
from attestd.extras import install_extra
from attestd.heap import tune_heap
from attestd.worker.job import NoWorker
from attestd.worker.launch import Forker

# Statements are read by the Python client's own chain, so that there is no second list of checks. Only this name
# ties the tools to that client.
CHAIN = "attest._statements"


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd mcp",
        description="Serve read-only tools to a coding agent, over MCP on stdin and stdout.",
        epilog="Exit: 0 done, 1 a file or a setting cannot be used, 2 bad usage or a root that is refused.",
    )
    parser.needs_command = False
    parser.add_argument("--root", type=Path, metavar="DIR", help="the folder that tools may read (default: this one)")
    parser.add_argument("--tools", action="store_true", help="list the tools instead")
    listing = parser.add_command("tools", "list the tools")
    installing = parser.add_command("install", "enter the server in the project's Claude Code, Cursor and Codex files")
    add = installing.add_argument
    add("--command", type=_argv, metavar="JSON", help='what starts it, such as ["attest", "mcp"], which is the default')
    add("--dir", type=Path, metavar="DIR", help="the project (default: this folder)")
    add("--force", action="store_true", help="replace an `attest` entry that differs")
    parser.add_argument("--json", action="store_true", help="print JSON")
    for each in (listing, installing):
        each.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    options = parser.parse_args(arguments)
    if options.subcommand == "install":
        folder = options.dir or Path()
        plan = mcp_install.plan(folder, options.command or mcp_install.python_command(folder), options.force)
        print_outcome(folder, plan.write(), options.json)
    elif options.subcommand or options.tools:
        _list_tools(options.json)
    elif options.json:
        parser.error("--json goes with --tools or install")
    else:
        _serve(options.root)
    return 0


def _argv(text: str) -> list[str]:
    try:
        words = json.loads(text)
    except ValueError:
        words = None
    if not (isinstance(words, list) and words and words[0] and all(isinstance(word, str) for word in words)):
        raise argparse.ArgumentTypeError('must be a JSON list of strings, such as ["attest", "mcp"]')
    return words


def _list_tools(as_json: bool) -> None:
    from attestd.agent_tools.catalog import TOOLS

    tools = [tool.description() for tool in TOOLS.values()]
    if as_json:
        print_json({"tools": tools})
    else:
        print("\n".join(f"{tool['name']:17}{tool['description'].splitlines()[0]}" for tool in tools))


def _serve(root: Path | None) -> None:
    # Some clients start their servers there, which would open all of the user's files to the model.
    if root is None and (here := Path.cwd()) in (Path(here.anchor), Path(os.path.realpath(os.path.expanduser("~")))):
        raise CommandError(f"will not serve all of {here}; start it in a project, or give --root", BAD_USAGE)
    with exit_with(BAD_USAGE, OSError, about="--root"):
        os.chdir(root or ".")
    if not find_spec("mcp"):
        raise CommandError(f"needs the MCP SDK: {install_extra('mcp')}")
    with closing(Forker("attestd.agent_tools.catalog:warm_up")) as launcher:
        launcher.prepare()  # first, so that the workers load the tools while this process loads the SDK
        gc.disable()  # the SDK builds hundreds of classes, and none of them is garbage
        import anyio

        from attestd.agent_tools.server import serve
        from attestd.settings import Settings, SettingsError

        tune_heap()
        gc.enable()
        with exit_with(1, SettingsError, NoWorker):
            anyio.run(serve, launcher, CHAIN, Settings.from_environment(os.environ).engine_timeout)
