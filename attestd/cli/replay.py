"""`attestd replay`: run an agent against a fixture in place of its model."""

import argparse
import os
import sys
from pathlib import Path

from msgspec import Raw, convert

from attestd.cli.agent_process import await_stop, parse, print_line, run_agent, serving_world, world_variables
from attestd.cli.command import CommandError, Parser, exit_with, print_json, refuse_overwriting
from attestd.cli.watched_run import allowance, listening
from attestd.files import FileProblem, replacing
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.fixture import FOLDER, Fixture, fixture_path, read_fixture
from attestd.traffic.placeholder_keys import KEY_VARIABLES, keys_needed_by, missing_keys
from attestd.traffic.redaction import secrets_in
from attestd.traffic.watch import Summary, UnusableRecording, Watch
from attestd.wire.display import printable
from attestd.wire.listener_url import PLACEHOLDER_KEY
from attestd.wire.report import ReplayTotals
from attestd.wire.values import encode

_LIVE_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="attestd replay",
        usage="%(prog)s (--name NAME | --fixture FILE) [OPTIONS] (-- CMD... | --serve | --rerun [-- CMD...])",
        description="Run an agent, and answer its model calls from a fixture. Its tools run for real.",
        epilog="Exit: 0 replayed, 1 CMD failed, a call missed or a recording was not used, 2 bad usage or world file.",
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--name", help="the fixture's name")
    which.add_argument("--fixture", type=Path, metavar="FILE", help="the fixture's file")
    parser.add_argument(
        "--fixtures-dir", type=Path, metavar="DIR", help=f"where --name is found (default: {FOLDER.as_posix()})"
    )
    parser.add_argument("--mode", choices=["strict", "auto"], default="strict", help="auto sends a miss to the model")
    parser.add_argument("--no-live", action="store_true", help="never call a model, even in auto mode")
    parser.add_argument("--allow-unused", action="store_true", help="pass although a recording was never asked for")
    parser.add_argument("--trace-out", type=Path, metavar="FILE", help="write this run's trace, which is not redacted")
    parser.add_argument("--world", type=Path, metavar="FILE", help="serve this simulated world, from its seed records")
    parser.add_argument(
        "--rerun",
        action="store_true",
        help="run the fixture's own command with no key, and print its trace if it ends as it did when recorded; "
        "give CMD so that an edited fixture cannot run something else",
    )
    options = parse(parser, arguments)
    options.names_command = "--" in arguments
    if options.rerun and (options.serve or options.json or options.mode == "auto"):
        parser.error("--rerun cannot go with --serve, --json or --mode auto")
    if not options.rerun and bool(options.command) == options.serve:
        parser.error("give either -- CMD or --serve")
    if options.serve and options.trace_out:
        parser.error("--trace-out cannot go with --serve")
    with exit_with(2, FileProblem):
        options.fixture = options.fixture or fixture_path(options.fixtures_dir or FOLDER, options.name)
    refuse_overwriting(options.trace_out, [options.fixture, options.world], 2)
    return options


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    with exit_with(1, FileProblem, UnusableRecording), serving_world(options.world) as world:
        fixture = read_fixture(options.fixture)
        if options.rerun:
            options.command = _recorded_command(fixture, options)
            _replace_keys(options.fixture)
        watch, exit_code = _watch(fixture, options), 0
        if isinstance(fixture.world, dict):
            if world and world.world.definition.sha256 != fixture.world.get("definition_sha256"):
                _warn(f"{options.world} is not the world that this fixture was recorded with")
            elif not world and not options.serve:
                _warn(
                    "this fixture was recorded with a simulated world; pass --world, or the tools call what they find"
                )
        with listening(watch) as variables:
            variables |= world_variables(world)
            if options.serve:
                print_line({"env": variables})
                await_stop()
            else:
                keys = missing_keys([options.fixture], os.environ)
                exit_code = run_agent(options.command, variables | keys, quiet=options.json or options.rerun).exit_code
        if options.trace_out:
            with replacing(options.trace_out) as file:
                file.write(encode(watch.trace()) + b"\n")
    summary, failure = watch.summary(), watch.failure()
    snapshot = world and Raw(world.snapshot())
    for line in failure.split("\n") if failure else ():
        print(printable(line), file=sys.stderr)
    if options.rerun:
        if not failure and exit_code != (recorded := fixture.source.exit_code or 0):
            raise CommandError(f"the command exited with {exit_code}, and with {recorded} when recorded")
        if not failure:
            print_line(watch.trace())
        return int(bool(failure))
    if options.serve:
        print_line(
            {"summary": summary} | ({"failure": failure} if failure else {}) | ({"world": snapshot} if world else {})
        )
    elif options.json:
        print_json({"exit_code": exit_code, "summary": summary, "world": snapshot})
    else:
        if world:
            print(world.summary_line(), file=sys.stderr)
        print(_summary_line(summary) + f" · the command exited with {exit_code}" * bool(exit_code), file=sys.stderr)
    return int(bool(exit_code or failure))


def _recorded_command(fixture: Fixture, options: argparse.Namespace) -> list[str]:
    path, recorded = options.fixture, fixture.source.command
    if fixture.world is not None and not options.world:
        raise CommandError(f"{path}: was recorded with a simulated world; pass its file as the option `world`")
    if not recorded:
        raise CommandError(f"{path}: stores no command; run its agent in a watch() that replays this file")
    if options.names_command and options.command != recorded:
        raise CommandError(f"{path}: was recorded with the command {recorded}, not {options.command}")
    return recorded


def _replace_keys(fixture: Path) -> None:
    """With placeholders for keys, not even a client that has its own base URL can spend money."""
    for name in KEY_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(dict.fromkeys(["OPENAI_API_KEY", *keys_needed_by(fixture)], PLACEHOLDER_KEY))


def _warn(message: str) -> None:
    print(printable(f"attestd replay: warning: {message}"), file=sys.stderr)


def _watch(fixture: Fixture, options: argparse.Namespace) -> Watch:
    secrets = secrets_in(os.environ)
    try:
        secrets += secrets_in_dotenv(Path())
    except FileProblem as problem:
        _warn(str(problem))
    keys = [] if options.no_live else [os.environ.get(name, "").strip() for name in _LIVE_KEY_VARIABLES]
    return Watch(
        fixture.name,
        record="none",
        fixture=fixture,
        secrets=secrets,
        allow_unused=options.allow_unused,
        live_keys=keys if options.mode == "auto" else None,
        allowance=allowance(),
    )


def _summary_line(summary: Summary) -> str:
    totals = convert(summary, ReplayTotals, from_attributes=True)
    return f"attest replay: {totals.as_line()}"
