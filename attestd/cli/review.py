"""`attestd review`: keep only what an AI code review can back up."""

import argparse
import json
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Raw

from attestd.cli.command import BAD_USAGE, CommandError, Parser, print_json
from attestd.cli.daemon_link import DaemonLink
from attestd.documents import load_json
from attestd.engine.code_review import run_review
from attestd.engine.engine import Engine
from attestd.engine.session import Session
from attestd.files import FileProblem, checkout_root, read_text, remove_old, replacing, text_of
from attestd.review.exclusions import Exclusions
from attestd.review.findings import ReviewResult
from attestd.review.git import Repository
from attestd.review.github import items_of
from attestd.review.ignore_files import IGNORE_FILE, from_here_too, patterns_on_disk, repository_patterns
from attestd.review.inputs import PullRequest, ReviewOutput, normal_path
from attestd.review.requests import DEFAULT_MAX_CLAIMS, DEFAULT_TIMEOUT_S, Document, ReviewParams, validated
from attestd.review.sources import read_guidelines, read_patterns
from attestd.review.terminal import result_lines
from attestd.server import loop
from attestd.server.dialing import NoDaemon
from attestd.settings import VENDORS, Settings, SettingsError
from attestd.wire.errors import InvalidParams
from attestd.wire.repair import repair
from attestd.wire.variables import socket_in

_ENVELOPE = {"schema_version": "2", "command": "review"}
_FAILURE_CODES = {"provider_not_configured": "missing_api_key", "provider_auth": "provider_config"}


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="attestd review",
        description="Check an AI reviewer's outputs against a pull request. With no outputs, write a review first.",
        epilog="Exit: 0 it ran, 1 nothing could be checked or --fail-on-drop applies, 2 unusable input.",
    )
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", type=Path, metavar="FILE", help='JSON: {"pr": ..., "outputs": [...]}; - is stdin')
    source("--base", metavar="REF", help="review the commits of HEAD that REF lacks")
    add = parser.add_argument
    add("--outputs", type=Path, metavar="FILE", help="a JSON list of outputs, or GitHub's review comments")
    add("--github-review", type=Path, metavar="FILE", help="write the kept ones as the request that posts a review")
    repeatable = partial(add, action="append", default=[])
    repeatable("-g", "--guidelines", type=Path, metavar="PATH", help="Markdown with your rules; repeatable")
    add("--no-follow", action="store_true", help="do not check the outputs against the rules")
    repeatable("--mode", metavar="TYPE=MODE", help="lenient or strict, as in issue=strict; repeatable")
    add("--no-deep", action="store_true", help="scan for injection without a model")
    add(
        "--max-claims",
        type=int,
        default=DEFAULT_MAX_CLAIMS,
        metavar="N",
        help="claims judged for each output (default %(default)s)",
    )
    repeatable("--exclude", metavar="PATTERN", help="keep these files from every model; gitignore syntax; repeatable")
    repeatable("--exclude-file", type=Path, metavar="PATH", help="a file of such patterns; repeatable")
    add("--no-attestignore", action="store_true", help=f"do not read {IGNORE_FILE}")
    add("--allow-pr-attestignore", action="store_true", help="with FILE, use a pattern file that the PR changes")
    add("-p", "--provider", type=str.lower, choices=VENDORS, help="default: ATTEST_JUDGE_PROVIDER")
    add("-m", "--model", help="the judge; default: ATTEST_JUDGE_MODEL")
    add("--fail-on-drop", action="store_true", help="exit 1 if any output is dropped")
    add("--json", action="store_true", help="print one JSON object")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    try:
        repository = None if options.base is None else Repository(options.base)
        _remove_old_review(options)
        result = _review(_params(options, repository), options.provider)
    except (ValueError, FileProblem, InvalidParams) as error:
        raise _failure(options, "invalid_input", str(error)) from None
    except (SettingsError, NoDaemon) as error:
        raise _failure(options, "command_failed", str(error)) from None
    data = {**result.model_dump(), "kept": result.kept, "dropped": result.dropped}
    if not options.json:
        print("\n".join(result_lines(result)))
    if missing := result.not_written:
        raise _failure(options, _FAILURE_CODES.get(missing.reason, "command_failed"), missing.explanation, data=data)
    reasons = (finding for decision in result.decisions for finding in decision.reasons)
    if rejected := next((finding for finding in reasons if finding.metadata.get("cause") == "provider_auth"), None):
        raise _failure(options, "provider_config", rejected.reason, data=data)
    if cause := result.not_checked:
        message = f"no output could be checked by a model ({cause.reason}): {cause.explanation}"
        raise _failure(options, _FAILURE_CODES.get(cause.reason, "command_failed"), message, data=data)
    if options.github_review:
        # GitHub would take the lines to be those of its newest commit.
        request = {**({"commit_id": repository.head} if repository else {}), **(result.github_review or {})}
        try:
            with replacing(options.github_review) as file:
                file.write(json.dumps(request, indent=2).encode() + b"\n")
        except FileProblem as problem:
            raise _failure(options, "command_failed", str(problem), data=data) from None
    if options.json:
        print_json({**_ENVELOPE, "ok": True, "data": data})
    return int(options.fail_on_drop and bool(result.dropped))


def _failure(options: argparse.Namespace, code: str, message: str, **more: object) -> CommandError:
    if options.json:
        text = message.encode(errors="backslashreplace").decode()
        print_json({**_ENVELOPE, "ok": False, "error": {"code": code, "message": text}, **more})
    return CommandError(message, BAD_USAGE if code == "invalid_input" else 1)


def _remove_old_review(options: argparse.Namespace) -> None:
    """A later step must not post an earlier run's file, or one that the pull request brought."""
    if (path := options.github_review) is None:
        return
    if path.resolve() in [given.resolve() for given in (options.file, options.outputs) if given]:
        raise ValueError(f"--github-review {path}: is also the input; give it another name")
    remove_old(path)


def _params(options: argparse.Namespace, repository: Repository | None) -> ReviewParams:
    read = repository.trusted_text if repository else read_text
    pattern_files = [IGNORE_FILE] * (not options.no_attestignore) + options.exclude_file
    root = repository.root if repository else checkout_root()
    patterns = from_here_too(read_patterns(options.exclude_file, read) + options.exclude, root)
    if repository:
        patterns[:0] = [] if options.no_attestignore else repository_patterns(repository)
        document = Document(pr=repository.pull_request(Exclusions(patterns).covers))
    else:
        document = _document(options.file, _json(options.file))
    if options.outputs:
        if document.outputs is not None:
            raise ValueError(f"{options.file} has outputs already; leave out --outputs")
        document.outputs = _outputs(options.outputs, document.pr)
    if not repository:
        paths = [path for part in (document.pr, *(document.outputs or ())) for path in part.paths()]
        patterns[:0] = [] if options.no_attestignore else patterns_on_disk(paths)
        if not options.allow_pr_attestignore:
            _refuse_own_exclusions(document.pr, pattern_files)
    if wrong := [mode for mode in options.mode if "=" not in mode]:
        raise ValueError(f"--mode {wrong[0]}: write TYPE=MODE, such as issue=strict")
    members = {
        **dict(document),
        "guidelines": read_guidelines(options.guidelines, read) if options.guidelines else None,
        "follow_guidelines": not options.no_follow,
        "modes": dict(mode.split("=", 1) for mode in options.mode),
        "deep": not options.no_deep,
        "max_claims": options.max_claims,
        "exclude": patterns,
        "exclude_sources": [*map(str, pattern_files)],
        "model": options.model,
        "timeout_s": DEFAULT_TIMEOUT_S,
    }
    return validated(ReviewParams, members)


def _json(path: Path) -> Any:
    text = text_of(sys.stdin.buffer.read(), path) if path == Path("-") else read_text(path)
    return load_json(repair(text.encode(), b"null").decode(), path)


def _document(path: Path, members: object) -> Document:
    try:
        return validated(Document, members)
    except ValueError as error:
        raise FileProblem(f"{path}: {error}") from None


def _outputs(path: Path, pr: PullRequest) -> list[ReviewOutput]:
    listed = _json(path)
    listed = listed["outputs"] if isinstance(listed, dict) and listed.keys() == {"outputs"} else listed
    if not isinstance(listed := items_of(listed), list):
        raise FileProblem(f"{path}: must be a JSON list of outputs or of GitHub's review comments")
    return _document(path, {"pr": pr, "outputs": listed}).outputs or []


def _refuse_own_exclusions(pr: PullRequest, pattern_files: list[Path]) -> None:
    names = {path.name.casefold() for path in pattern_files}
    if edited := [path for path in pr.paths() if normal_path(path).rpartition("/")[2].casefold() in names]:
        raise ValueError(
            f"the pull request changes {edited[0]}, and so could hide its own files from review; "
            "use --base, or check that change and pass --allow-pr-attestignore"
        )


def _review(params: ReviewParams, provider: str | None) -> ReviewResult:
    if socket := socket_in(os.environ):
        if provider:
            raise ValueError("--provider: the daemon at ATTEST_SOCKET has its own; unset that variable")
        with closing(DaemonLink(socket)) as daemon:
            return ReviewResult.model_validate_json(bytes(daemon.call("review_code", Raw(params.model_dump_json()))))
    chosen = {"ATTEST_JUDGE_PROVIDER": provider, "ATTEST_JUDGE_MODEL": params.model}
    settings = Settings.from_environment({**os.environ, **{name: value for name, value in chosen.items() if value}})

    async def run() -> ReviewResult:
        async with Engine(settings) as engine:
            return await run_review(Session(engine), params)

    return loop.run(run)
