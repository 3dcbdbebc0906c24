"""What `capture` and `replay` share: running an agent's process, or serving one that the caller runs."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from typing import NamedTuple

from attestd.cli.command import BAD_USAGE, CommandError, Parser
from attestd.traffic.allowance import Allowance
from attestd.traffic.watch import Watch
from attestd.wire.values import encode


class Ending(NamedTuple):
    # 128 + N after signal N, as a shell has it.
    exit_code: int
    was_stopped: bool


def parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    """Adds the options that both commands have. What follows `--` becomes `command`."""
    parser.add_argument("--serve", action="store_true", help="print the variables for an agent that you start yourself")
    parser.add_argument("--json", action="store_true", help="print the result as JSON; CMD's output goes to stderr")
    parser.add_argument("--world", help=argparse.SUPPRESS)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:end])
    options.command = arguments[end + 1 :]
    if options.world is not None:
        parser.error("--world is not supported: this version of attestd has no simulated worlds")
    if options.serve and options.json:
        parser.error("--serve prints JSON lines already, and cannot go with --json")
    return options


@contextmanager
def listening(watch: Watch) -> Iterator[dict[str, str]]:
    from attestd.traffic.listener import Listener  # slow to import, and some forms of `capture` do without it

    try:
        listener = Listener()
    except OSError as error:
        raise CommandError(f"cannot listen on a loopback port: {error.strerror}") from None
    with closing(listener), listener.serving(watch, os.environ) as variables:
        yield variables


def allowance() -> Allowance | None:
    if not (text := os.environ.get("ATTEST_BUDGET_USD", "").strip()):
        return None
    with suppress(ArithmeticError):
        if (usd := Decimal(text)).is_finite() and usd >= 0:
            return Allowance(usd)
    raise CommandError("ATTEST_BUDGET_USD must be a number of dollars, 0 or more", BAD_USAGE)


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
    return Ending(128 - code if code < 0 else code, bool(received) or code < 0)
