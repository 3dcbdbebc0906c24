"""Records a run as a named fixture with drafted checks, and reads such fixtures. For most tests, `watch` is simpler."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import psutil

from attest._context import starting_engine, using
from attest._engine.discovery import resolve_engine
from attest._engine.serving import ServedCommand
from attest._environment import own_environment
from attest._proto.traces import Trace
from attest.exceptions import CaptureError
from attestd.files import FileProblem
from attestd.traffic.fixture import read_fixture

__all__ = ["Capture", "CaptureResult", "Fixture", "load_fixture", "record", "replay_run"]

StrPath = str | os.PathLike[str]


@dataclass
class Fixture:
    """A fixture's file. Apart from `trace`, its parts are plain JSON values."""

    name: str
    source: dict[str, Any]
    trace: Trace
    exchanges: list[dict[str, Any]]
    contracts: list[dict[str, Any]]
    verified: bool
    expect_fail: bool
    results: list[dict[str, Any]]
    expected_failures: list[str]
    world: Any
    path: Path
    replay_capable: bool


@dataclass
class CaptureResult:
    fixture: Path
    verified: bool
    # "verified", "nothing_to_verify" or "not_verified".
    outcome: str
    test_file: Path | None = None


@dataclass
class Capture:
    """`env` has the variables that are set meanwhile. `result` is there once the block has ended."""

    env: dict[str, str]
    result: CaptureResult | None = None


def load_fixture(path: StrPath) -> Fixture:
    """Raises CaptureError, which names the place of any damage."""
    try:
        stored = msgspec.to_builtins(read_fixture(Path(path)))
        trace = Trace.from_dict(stored["trace"])
    except FileProblem as problem:
        raise CaptureError(str(problem)) from None
    except ValueError as problem:
        raise CaptureError(f"{path}: {problem}") from None
    source, verification = stored["source"], stored["verification"]
    return Fixture(
        stored["name"],
        source,
        trace,
        stored["exchanges"],
        stored["contracts"],
        verification["verified"],
        verification["expect_fail"],
        verification["results"] or [],
        verification["expected_failures"] or [],
        stored["world"],
        Path(path),
        source["replay_capable"],
    )


@contextmanager
def record(
    name: str,
    *,
    out_dir: StrPath | None = None,
    expect_fail: bool = False,
    agent_id: str | None = None,
    emit_test: bool = True,
    engine_path: str | None = None,
    world: StrPath | None = None,
) -> Iterator[Capture]:
    """Records the model calls of SDK clients that are built inside the block, as `out_dir/NAME.attest.json`.

    An exception abandons the recording. If the drafted checks do not hold (with `expect_fail`: if none fails), the
    fixture is written and CaptureError is raised. Otherwise `emit_test` drafts a test file, unless one is there.
    `world` is the file of a simulated world to serve meanwhile, whose final snapshot is stored too.
    """
    options = {"--name": name, "--out-dir": out_dir, "--agent-id": agent_id, "--world": world}
    options["--draft-test"] = "python" if emit_test else None
    arguments = [f"{option}={os.fspath(value)}" for option, value in options.items() if value is not None]
    served = ServedCommand(["capture", *arguments, *["--expect-fail"] * expect_fail], engine_path, CaptureError)
    with served.stack:
        yield (capture := Capture(served.env))
        _flush_tracer()
        environ = [f"{variable}={value}" for variable, value in own_environment().items()]
        line = msgspec.json.encode(
            {"finalize": True, "environ": [it.encode(errors="replace").decode() for it in environ]}
        )
        ending = served.finish(line)
    test_file = Path(ending["test_file"]) if "test_file" in ending else None
    capture.result = CaptureResult(Path(ending["fixture"]), ending["verified"], ending["outcome"], test_file)
    if capture.result.outcome == "not_verified":
        raise CaptureError(ending.get("problem", "the fixture is not verified"))


def _flush_tracer() -> None:
    if tracing := sys.modules.get("opentelemetry.trace"):
        getattr(tracing.get_tracer_provider(), "force_flush", lambda: None)()


def replay_run(
    path: StrPath,
    *,
    command: Sequence[str] | None = None,
    cwd: StrPath | None = None,
    world: StrPath | None = None,
    engine_path: str | None = None,
    timeout: float = 300,
) -> Trace:
    """Runs a fixture's command again with no live model, and returns the new run's trace.

    `command` has to be the recorded one. Naming it keeps an edited fixture from running something else.
    Raises CaptureError on a miss, or if the exit code differs from the recorded one.
    """
    arguments = ["replay", "--rerun", f"--fixture={Path(path).absolute()}"]
    arguments += [] if world is None else [f"--world={Path(world).absolute()}"]
    arguments += [] if command is None else ["--", *command]
    with (
        using(starting_engine, True),
        subprocess.Popen(
            [resolve_engine(engine_path), *arguments],
            cwd=cwd,
            env=own_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        try:
            trace, said = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            for each in [*(engine := psutil.Process(process.pid)).children(recursive=True), engine]:
                with suppress(psutil.Error):
                    each.kill()
            raise CaptureError(f"the command did not end within {timeout:g} s") from None
    if process.returncode:
        raise CaptureError(said[-4000:].decode(errors="replace").strip())
    return Trace.from_dict(msgspec.json.decode(trace))
