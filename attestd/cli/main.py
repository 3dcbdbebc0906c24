"""The entry points of `attestd`, `attest-engine` and `attest`. A command is imported only when it runs."""

import os
import sys
from importlib import import_module

from attestd import ENGINE_VERSION, PROTOCOL_VERSION, __version__

# name: (module, summary)
COMMANDS = {
    "check": ("attestd.cli.check", "Evaluate recorded runs against a suite"),
    "approve": ("attestd.cli.approve", "Pin what good recorded runs wrote, for `check --approved`"),
    "suggest": ("attestd.cli.suggest", "Draft a suite of the rules that good recorded runs follow"),
    "mutate": ("attestd.cli.mutate", "Plant faults in good runs, and count how many the specs catch"),
    "calibrate": ("attestd.cli.calibrate", "Measure how far a judge agrees with your labels"),
    "init": ("attestd.cli.init", "Write a sample test, a policy and a CI workflow"),
    "select": ("attestd.cli.select", "List the test files that a change can affect"),
    "compare": ("attestd.cli.compare", "Say whether one run is better than another, case by case"),
    "policy": ("attestd.cli.policy", "Gate a merge on reports"),
    "baseline": ("attestd.cli.baseline", "Pin, list, show, delete, export or import baselines"),
    "report": ("attestd.cli.report", "Render reports as JUnit XML, Markdown or annotations"),
    "results": ("attestd.cli.results", "List, show, review and count stored results"),
    "ui": ("attestd.cli.ui", "Serve the results page on this machine"),
    "view": ("attestd.cli.view", "Write reports as one HTML file"),
    "review": ("attestd.cli.review", "Keep only what an AI code review can back up"),
    "trace": ("attestd.cli.trace", "Convert or check OpenTelemetry exports and transcripts"),
    "capture": ("attestd.cli.capture", "Record an agent's model calls as a fixture"),
    "replay": ("attestd.cli.replay", "Run an agent against a fixture, with no model"),
    "world": ("attestd.cli.world", "Run an agent against a simulated service"),
    "serve": ("attestd.cli.serve", "Run the shared daemon on a Unix socket"),
    "status": ("attestd.cli.status", "Show what the shared daemon is doing"),
    "doctor": ("attestd.cli.doctor", "Show what is configured, what is not, and why"),
    "cache": ("attestd.cli.cache", "Show or clear the judge and embedding caches"),
    "mcp": ("attestd.agent_tools.command", "Serve read-only tools to a coding agent"),
    "skills": ("attestd.cli.skills", "List or install the skills for coding agents"),
    "guide": ("attestd.cli.guide", "Print a page of the manual"),
    "capabilities": ("attestd.cli.capabilities", "List the checks, formats, adapters and commands"),
}
BUILT_IN = {
    "version": "Print the compatible engine version (--json adds the protocol's)",
    "help": "List the commands (--json adds their options and exit codes)",
}
# None of these can be taken for a verdict.
_IO_ERROR = 74
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def attestd() -> int:
    return _run(sys.argv[1:])


def attest() -> int:
    return _run(sys.argv[1:] or ["help"])


def _run(arguments: list[str]) -> int:
    # A pydantic plugin is slow to find, and could send specs and settings elsewhere.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # If a standard stream is closed, the next pipe or file would take its number, and get what is meant for it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    try:
        code = _route(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # keeps the exit's own flush quiet
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        print(f"attestd: {error}", file=sys.stderr)
        return _IO_ERROR
    return code


def _route(arguments: list[str]) -> int:
    match arguments:
        case ["version"]:
            print(f"attest-engine {ENGINE_VERSION}")
        case ["version", "--json"]:
            print(f'{{"engine_version":"{ENGINE_VERSION}","protocol_version":{PROTOCOL_VERSION}}}')
        case ["--version"]:
            print(f"attestd {__version__}")
        case ["help", "--json"]:
            from attestd.cli.help import print_commands

            print_commands(COMMANDS, BUILT_IN)
        case ["help", name] if name in COMMANDS:
            return _route([name, "--help"])
        case ["help" | "-h" | "--help", *_] | ["version", "-h" | "--help"]:
            print(_usage())
        case ["__worker__", *rest]:  # how a single-file build starts its workers
            from attestd.worker.child import main

            main(rest)
        case [name, *rest] if name in COMMANDS:
            from attestd.cli.command import run_command

            return run_command(name, import_module(COMMANDS[name][0]).main, rest)
        case [name, *rest] if not name.startswith("-"):
            from attestd.wire.display import did_you_mean

            mistake = f"unknown command {name!r}{did_you_mean(name, COMMANDS)}"
            if name == "version":
                mistake = "version takes only --json"
            print(f"attestd: {mistake}\n\n{_usage()}", file=sys.stderr)
            return 2
        case _:
            from attestd.cli import stdio

            return stdio.main(arguments)
    return 0


def _usage() -> str:
    summaries = {name: summary for name, (_, summary) in COMMANDS.items()} | BUILT_IN
    return "\n".join(
        [
            "usage: attestd COMMAND [--help]",
            "       attestd [--log-level=debug|info|warn|error]   serve protocol v1 on stdin and stdout",
            "       attestd --version",
            "",
            "commands:",
            *(f"  {name:14}{summary}" for name, summary in summaries.items()),
        ]
    )
