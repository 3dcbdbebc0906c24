"""`attestd world`: run an agent against a simulated service."""

import argparse
import sys
from pathlib import Path

import msgspec

from attestd.cli.agent_process import await_stop, parse, print_line, run_agent, serving_world, world_variables
from attestd.cli.command import BAD_USAGE, Parser, exit_with, print_json, refuse_overwriting
from attestd.files import FileProblem, remove_old, replacing


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="attestd world",
        usage="%(prog)s --file FILE [--state-out FILE] (-- CMD... | --serve)\n"
        "       %(prog)s init OPENAPI [--out FILE]",
        description="Serve a simulated JSON REST service on this machine, and show what an agent left in it.",
        epilog="Exit: 0 done, 1 CMD failed or the world cannot be served, 2 bad usage or a bad world file.",
    )
    parser.add_argument("--file", type=Path, required=True, help="the world, as YAML or JSON")
    parser.add_argument("--state-out", type=Path, metavar="FILE", help="write the final snapshot to this file")
    options = parse(parser, arguments)
    if bool(options.command) == options.serve:
        parser.error("give either -- CMD or --serve")
    refuse_overwriting(options.state_out, [options.file], BAD_USAGE)
    return options


def main(arguments: list[str]) -> int:
    if arguments == ["--host"]:
        from attestd.world.host import host_worlds

        host_worlds(sys.stdin.buffer, sys.stdout.buffer)
        return 0
    if arguments[:1] == ["init"]:
        from attestd.cli import world_init

        return world_init.main(arguments[1:])
    options, exit_code = _options(arguments), None
    with exit_with(1, FileProblem):
        if options.state_out:
            remove_old(options.state_out)
        with serving_world(options.file) as served:
            assert served
            if options.serve:
                print_line({"env": served.env})
                await_stop()
            else:
                ending = run_agent(options.command, world_variables(served), quiet=options.json)
                exit_code = None if ending.was_killed else ending.exit_code
        snapshot = served.snapshot()
        if options.state_out:
            with replacing(options.state_out) as file:
                file.write(msgspec.json.format(snapshot, indent=2) + b"\n")
    if options.serve:
        print_line({"world": msgspec.Raw(snapshot)})
        return 0
    if options.json:
        print_json({"exit_code": exit_code, "world": msgspec.Raw(snapshot)})
    else:
        print(served.summary_line(), file=sys.stderr)
    return int(exit_code != 0)
