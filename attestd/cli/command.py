"""What every command shares: its parser, its output, and the one place where errors become messages."""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import msgspec

from attestd import log
from attestd.wire.display import printable

BAD_USAGE = 2


class CommandError(Exception):
    """Ends a command with a message on stderr."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Parser(argparse.ArgumentParser):
    """Subclass it to change `usage_exit_code` where exit 2 already has a meaning."""

    usage_exit_code = BAD_USAGE

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(self.usage_exit_code, f"{self.prog}: {printable(message)}\n")


class VerdictParser(Parser):
    """For commands whose exit codes 0 to 2 are verdicts."""

    usage_exit_code = 3


@contextmanager
def exit_with(exit_code: int, *expected: type[Exception]) -> Iterator[None]:
    """Turns the expected errors, whose messages are written for users, into this exit code."""
    try:
        yield
    except expected as error:
        raise CommandError(str(error), exit_code) from None


def print_json(document: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n")


def run_command(name: str, main: Callable[[list[str]], int], arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every character
    try:
        return main(arguments)
    except CommandError as error:
        print(f"attestd {name}: " + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return error.exit_code
    finally:
        log.drain()
