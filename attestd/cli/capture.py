"""`attestd capture`: record an agent's run as a fixture, record it again, or search a fixture for secrets."""

import argparse
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from attestd.cli.agent_process import parse, print_line, run_agent, serving_world, world_variables
from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with, print_json, refuse_overwriting
from attestd.cli.drafted_test import LANGUAGES, write_test
from attestd.cli.watched_run import allowance, listening
from attestd.files import FileProblem, checkout_root, replacing
from attestd.traces.inputs import read_records
from attestd.traces.otlp.files import spans_in
from attestd.traffic.drafts import has_more_relations, outcome_of
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.fixture import FOLDER, Fixture, Source, encode_fixture, fixture_path, read_fixture, write_fixture
from attestd.traffic.misses import changed_requests
from attestd.traffic.redaction import REDACTED, Redactor, secrets_in
from attestd.traffic.watch import UnusableRecording, Watch
from attestd.wire.display import counted, printable
from attestd.wire.values import encode
from attestd.wire.variables import is_ci

_PLACEHOLDER = re.compile(r"\{\{[a-z]+_\d+\}\}")


class _Finalize(msgspec.Struct):
    finalize: Literal[True]
    # NAME=value, from a process whose secrets this one has not seen.
    environ: list[str] = []


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="attestd capture",
        usage="%(prog)s --name NAME [OPTIONS] (-- CMD... | --from FILE | --serve)\n"
        "       %(prog)s --refresh NAME [--yes]\n       %(prog)s --check-redaction FILE",
        description="Record an agent's model calls as a fixture, with secrets taken out and first checks drafted.",
        epilog="Exit: 0 written, 1 not verified, not written or a secret found, 2 bad input or not confirmed.",
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--name", help="the new fixture's name")
    which.add_argument("--refresh", metavar="NAME", help="run this fixture's stored command again")
    which.add_argument("--check-redaction", type=Path, metavar="FILE", help="search this fixture for secrets")
    parser.add_argument("--from", dest="export", metavar="FILE", help="take the run from an OTLP/JSON export")
    parser.add_argument(
        "--out-dir", type=Path, metavar="DIR", help=f"where fixtures are kept (default: {FOLDER.as_posix()})"
    )
    parser.add_argument("--expect-fail", action="store_true", help="the run shows a bug, so a drafted check must fail")
    parser.add_argument("--agent-id", metavar="ID", help="the main agent's id in the trace")
    parser.add_argument("--result-file", type=Path, metavar="FILE", help="also write the outcome to this file")
    parser.add_argument("--world", type=Path, metavar="FILE", help="serve this simulated world, and store its end")
    parser.add_argument("--draft-test", choices=list(LANGUAGES), help="also write a test of the drafted checks")
    parser.add_argument("--yes", action="store_true", help="refresh without asking")
    options = parse(parser, arguments)
    sources = sum(map(bool, [options.command, options.export, options.serve]))
    if options.name is not None and sources != 1:
        parser.error("give one of -- CMD, --from FILE and --serve")
    if options.name is None and sources:
        parser.error("-- CMD, --from and --serve go only with --name")
    if options.world and (options.export or options.check_redaction):
        parser.error("--world needs a run to serve, so it cannot go with --from or --check-redaction")
    return options


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    with exit_with(1, FileProblem):
        secrets = secrets_in(os.environ) + secrets_in_dotenv(Path())
        if options.check_redaction:
            return _check_redaction(options, Redactor(secrets))
        name = options.refresh or options.name or ""
        with exit_with(BAD_USAGE, FileProblem):
            path = fixture_path(options.out_dir or FOLDER, name)
        refuse_overwriting(options.result_file, [path, options.export, options.world], BAD_USAGE)
        if options.result_file:  # an earlier run's outcome must not pass for this one's
            options.result_file.unlink(missing_ok=True)
        old = _to_refresh(path, options) if options.refresh else _if_sound(path)
        watch = Watch(name, record="all", fixture=old, secrets=secrets, allowance=allowance())
        with exit_with(1, UnusableRecording, about="no fixture was written"):
            with serving_world(options.world) as world:
                source = _run(watch, options, world_variables(world))
            snapshot = world and msgspec.json.decode(world.snapshot(with_initial=True))
            if world and (file := options.world.resolve()).is_relative_to(root := checkout_root().resolve()):
                source.world = {"file": file.relative_to(root).as_posix()}
            new = watch.new_fixture(source, expect_fail=options.expect_fail, agent_id=options.agent_id, world=snapshot)
        if new:
            write_fixture(path, new)
        fixture = new or old
        assert fixture is not None
        return _report(path, fixture, changed_requests(old, fixture) if old and options.refresh else None, old, options)


def _if_sound(path: Path) -> Fixture | None:
    """Recording again is how a damaged fixture is mended."""
    with suppress(FileProblem):
        return read_fixture(path)
    return None


def _to_refresh(path: Path, options: argparse.Namespace) -> Fixture:
    """Puts the stored command in `options`, once the user has seen it: a fixture can come from anyone."""
    old = read_fixture(path)
    command = shlex.join(old.source.command or ())
    if not command:
        raise CommandError(f"{path}: stores no command; record it again as it was first recorded")
    if REDACTED in command or _PLACEHOLDER.search(command):
        raise CommandError(f"{path}: part of its command was taken out; use `capture --name {options.refresh} -- CMD`")
    if not options.world and (old.world is not None or old.source.world is not None):
        options.world = _recorded_world(path, old)
    print(printable(f"refresh {options.refresh} runs: {command}"), file=sys.stderr)
    if not options.yes:
        if options.json or is_ci(os.environ) or not sys.stdin.isatty():
            raise CommandError("not confirmed; pass --yes to run that command", BAD_USAGE)
        print("Run it, with live model calls? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CommandError("not confirmed", BAD_USAGE)
    options.command = old.source.command
    options.expect_fail |= old.verification.expect_fail
    options.agent_id = options.agent_id or str(old.trace.get("agent_id") or "") or None
    return old


def _recorded_world(path: Path, old: Fixture) -> Path:
    from attestd.world.reading import read_definition  # most fixtures have no world

    name, root = isinstance(old.source.world, dict) and old.source.world.get("file"), checkout_root().resolve()
    if not (isinstance(name, str) and name.isprintable() and isinstance(old.world, dict)):
        problem = "does not say which file its world came from"
    elif not (file := (root / name).resolve()).is_relative_to(root):
        problem = f"its world {name} is outside the repository"
    elif not file.is_file():
        problem = f"its world {name} is missing"
    elif read_definition(file).sha256 != old.world.get("definition_sha256"):
        problem = f"its world {name} has changed since it was recorded"
    else:
        return file
    raise CommandError(f"{path}: {problem}; name the world to record with in --world FILE")


def _run(watch: Watch, options: argparse.Namespace, more_variables: dict[str, str]) -> Source:
    if options.export:
        with exit_with(1, ValueError):
            watch.add_spans(spans_in(read_records(options.export), None))
        return Source("otlp_file", False)
    with listening(watch) as variables:
        variables |= more_variables
        if options.serve:
            print_line({"env": variables})
            watch.redactor.learn(_await_finalize())
            return Source("in_process", True)
        ending = run_agent(options.command, variables, quiet=options.json)
    if ending.was_stopped:
        raise UnusableRecording("the command was stopped by a signal")
    return Source("command", True, options.command, ending.exit_code)


def _await_finalize() -> list[str]:
    """The secrets that the caller sent with it."""
    line = next(filter(None, map(bytes.strip, sys.stdin.buffer)), None)
    if line is None:
        raise UnusableRecording("stdin ended before the line `finalize`")
    try:
        environ = [] if line == b"finalize" else msgspec.json.decode(line, type=_Finalize).environ
    except ValueError:
        raise UnusableRecording('expected the line `finalize` or {"finalize":true,"environ":["A=b"]}') from None
    return secrets_in({name: value for name, _, value in (entry.partition("=") for entry in environ)})


def _report(
    path: Path, fixture: Fixture, diff: list[str] | None, old: Fixture | None, options: argparse.Namespace
) -> int:
    outcome, verification = outcome_of(fixture), fixture.verification
    result: dict[str, Any] = {"fixture": str(path), "verified": verification.verified, "outcome": outcome}
    if options.draft_test and verification.verified:
        result["test_file"] = str(write_test(path, options.draft_test))
    steps = len(fixture.trace.get("steps") or ())
    rows = [f"  {each.status} {each.contract}: {each.explanation}" for each in verification.results or ()]
    rows += [f"  error: {error}" for error in verification.trace_check.errors or ()]
    if options.result_file:
        with replacing(options.result_file) as file:
            file.write(encode(result) + b"\n")
    if options.serve:
        if outcome == "not_verified":
            cause = "no drafted check fails" if options.expect_fail else "its trace or a drafted check is not sound"
            result["problem"] = "\n".join(map(printable, [f"{path} was written, but {cause}", *rows]))
        print_line(result)
    elif options.json:
        source = fixture.source
        result |= {"name": fixture.name, "expect_fail": verification.expect_fail, "source": source.kind}
        result |= {"replay_capable": source.replay_capable, "exit_code": source.exit_code}
        result |= {"exchanges": len(fixture.exchanges), "steps": steps}
        result |= {"relational_capped": True} if has_more_relations(fixture) else {}
        print_json(result if diff is None else result | {"diff": diff})
    else:
        lines = [] if diff is None else diff or [f"refresh {fixture.name}: no semantic change"]
        counts = f"{counted(len(fixture.exchanges), 'model call')}, {counted(steps, 'step')}"
        lines.append(f"{'kept' if fixture is old else 'wrote'} {path}: {counts}, {outcome.replace('_', ' ')}")
        lines += rows
        lines += ["  the world has more relations than were drafted"] * has_more_relations(fixture)
        if verification.expect_fail and not verification.expected_failures:
            lines.append("  --expect-fail needs a drafted check that fails, and none does")
        if "test_file" in result:
            lines.append(f"its test is {result['test_file']}")
        print("\n".join(map(printable, lines)))
    return int(outcome == "not_verified")


def _check_redaction(options: argparse.Namespace, redactor: Redactor) -> int:
    path = options.check_redaction
    found = list(redactor.findings(msgspec.json.decode(encode_fixture(read_fixture(path)))))
    if options.json:
        secrets = [{"kind": kind, "path": place} for kind, place in found]
        print_json({"fixture": str(path), "clean": not found, "secrets": secrets})
    else:
        lines = [f"{path}: {kind} at {place}" for kind, place in found] or [f"{path}: no secret found"]
        print("\n".join(map(printable, lines)))
    return int(bool(found))
