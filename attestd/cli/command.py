"""What every command shares: its parser, its output, and the one place where errors become messages."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec

from attestd import log
from attestd.wire.display import did_you_mean, inert_json, printable

BAD_USAGE = 2


class CommandError(Exception):
    """Ends a command with a message on stderr."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class _HelpAsked(Exception):
    def __init__(self, parser: "Parser") -> None:
        self.parser = parser


_catches_help = ContextVar("catches_help", default=False)


class _Store(argparse.Action):
    """argparse keeps the last of a repeated option, which would leave a suite or a policy unread."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if flag and self.type is Path and getattr(options, self.dest) is not None:
            parser.error(f"{flag} takes one file, and is given twice")
        setattr(options, self.dest, value)


class Parser(argparse.ArgumentParser):
    """Subclass it to change `usage_exit_code` where exit 2 already has a meaning."""

    usage_exit_code = BAD_USAGE
    # If it has commands: whether it does nothing without one.
    needs_command = True

    def __init__(self, **settings: Any) -> None:
        self._arguments: list[argparse.Action] = []
        # Or --policy would pass for --policy-result.
        super().__init__(allow_abbrev=False, **settings)
        self.register("action", None, _Store)
        self.register("type", int, _whole_number)
        self._commands: Any = None

    def add_argument(self, *names: Any, **settings: Any) -> Any:
        return self._listed(super().add_argument(*names, **settings))

    def add_argument_group(self, *texts: Any, **settings: Any) -> Any:
        return self._listing(super().add_argument_group(*texts, **settings))

    def add_mutually_exclusive_group(self, **settings: Any) -> Any:
        return self._listing(super().add_mutually_exclusive_group(**settings))

    def _listed(self, action: argparse.Action) -> argparse.Action:
        """argparse has no public list of a parser's arguments."""
        self._arguments.append(action)
        return action

    def _listing(self, group: Any) -> Any:
        add = group.add_argument
        group.add_argument = lambda *names, **settings: self._listed(add(*names, **settings))
        return group

    def add_command(self, name: str, does: str, epilog: str | None = None) -> Self:
        self._commands = self._commands or self.add_subparsers(title="commands", metavar="COMMAND", dest="subcommand")
        description = f"{does[0].upper()}{does[1:]}."
        added: Self = self._commands.add_parser(name, help=does, description=description, epilog=epilog)
        return added

    def subcommands(self) -> dict[str, Self]:
        return dict(self._commands.choices) if self._commands else {}

    def arguments(self) -> list[argparse.Action]:
        return self._arguments

    def print_help(self, file: Any = None) -> None:
        if _catches_help.get():
            raise _HelpAsked(self)
        super().print_help(file)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Names a misspelt word first, since it also explains what argparse would find missing."""
        word = args[0] if args else "-"
        if self._commands and (self.needs_command or not word.startswith("-")):
            if word not in (*self._commands.choices, "-h", "--help"):
                mistake = f"unknown command {word!r}{did_you_mean(word, self._commands.choices)}"
                mistake = "name one of its commands first" if word.startswith("-") else mistake
                self.exit(self.usage_exit_code, f"{self.prog}: {printable(mistake)}\n\n{self.format_help()}")
        else:
            flags = [flag for action in self._arguments for flag in action.option_strings]
            for word in takewhile("--".__ne__, args):
                flag = word.partition("=")[0]
                if flag.startswith("--") and " " not in flag and flag not in flags:
                    self.error(f"unknown option {flag}{did_you_mean(flag, flags)}")
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(self.usage_exit_code, f"{self.prog}: {printable(message)}\n")


class VerdictParser(Parser):
    """For commands whose exit codes 0 to 2 are verdicts."""

    usage_exit_code = 3


def parser_of(main: Callable[[list[str]], int]) -> Parser:
    """The parser that a command builds. The command runs only as far as it does for --help."""
    token = _catches_help.set(True)
    try:
        main(["--help"])
    except _HelpAsked as asked:
        return asked.parser
    finally:
        _catches_help.reset(token)
    raise AssertionError(f"{main.__module__} has no --help")


def _whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}") from None


def refuse_overwriting(output: Path | None, inputs: Iterable[str | Path | None], exit_code: int) -> None:
    if output and os.path.realpath(output) in {os.path.realpath(name) for name in inputs if name}:
        raise CommandError(f"{output}: writing there would overwrite an input", exit_code)


@contextmanager
def exit_with(exit_code: int, *expected: type[Exception], about: str = "") -> Iterator[None]:
    """Turns the expected errors, whose messages are written for users, into this exit code."""
    try:
        yield
    except expected as error:
        raise CommandError(f"{about}: {error}" if about else str(error), exit_code) from None


def print_json(document: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(inert_json(msgspec.json.format(msgspec.json.encode(document), indent=2)) + b"\n")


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
