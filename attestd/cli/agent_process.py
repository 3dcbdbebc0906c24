"""Running an agent's process, or serving one that the caller runs, with a world if it has one."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with
from attestd.files import FileProblem
from attestd.wire.values import encode

if TYPE_CHECKING:
    from attestd.world.listener import ServedWorld


class Ending(NamedTuple):
    # 128 + N after signal N, as a shell has it.
    exit_code: int
    # By a signal to it or to this process, and by one that it did not survive.
    was_stopped: bool
    was_killed: bool


def parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    """Adds the options that all such commands have. What follows `--` becomes `command`."""
    parser.add_argument("--serve", action="store_true", help="print the variables for an agent that you start yourself")
    parser.add_argument("--json", action="store_true", help="print the result as JSON; CMD's output goes to stderr")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:end])
    options.command = arguments[end + 1 :]
    if options.serve and options.json:
        parser.error("--serve prints JSON lines already, and cannot go with --json")
    return options


@contextmanager
def needing_a_port() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"cannot listen on a loopback port: {error.strerror}") from None


@contextmanager
def serving_world(path: Path | None) -> "Iterator[ServedWorld | None]":
    if path is None:
        yield None
        return
    from attestd.world.listener import serve  # these are slow to import, and most runs have no world
    from attestd.world.reading import read_definition
    from attestd.world.service import World

    with exit_with(BAD_USAGE, FileProblem), needing_a_port():
        served = serve(World(read_definition(path)))
    served.note("begin")  # no test is here to send requests of its own
    try:
        yield served
    finally:
        served.stop()


def world_variables(served: "ServedWorld | None") -> dict[str, str]:
    return served.env | served.proxy_exemption if served else {}


def await_stop() -> None:
    any(line.strip() == b"stop" for line in sys.stdin.buffer)


def print_line(document: object) -> None:
    sys.stdout.buffer.write(encode(document) + b"\n")
    sys.stdout.buffer.flush()


def _callers_environment() -> dict[str, str]:
    """The single-file build points the loader at its own libraries, which are not the agent's."""
    environment = dict(os.environ)
    if getattr(sys, "frozen", False) and sys.platform == "linux":
        environment.pop("LD_LIBRARY_PATH", None)
        if "LD_LIBRARY_PATH_ORIG" in environment:
            environment["LD_LIBRARY_PATH"] = environment.pop("LD_LIBRARY_PATH_ORIG")
    return {name: value for name, value in environment.items() if not name.startswith("_PYI_")}


def run_agent(command: list[str], variables: Mapping[str, str], *, quiet: bool) -> Ending:
    """SIGINT and SIGTERM are passed on. With `quiet`, the agent's stdout goes to stderr."""
    received: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if child and (os.name == "posix" or number != signal.SIGINT):  # Windows sends Ctrl-C to the whole console
            child.send_signal(number)

    handlers = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        child = subprocess.Popen(
            command, env={**_callers_environment(), **variables}, stdout=sys.stderr if quiet else None
        )
        if received:
            child.terminate()
        code = child.wait()
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}") from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Ending(128 - code if code < 0 else code, bool(received) or code < 0, code < 0)
