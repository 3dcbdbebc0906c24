"""Records a run as a named fixture with drafted checks, and reads such fixtures. For most tests, `watch` is simpler."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import psutil

from attest._context import starting_engine, using
from attest._engine.discovery import resolve_engine
from attest._engine.serving import Served
from attest._environment import own_environment
from attest._proto.traces import Trace
from attest.exceptions import CaptureError
from attestd.files import FileProblem
from attestd.traffic.fixture import read_fixture
from attestd.traffic.placeholder_keys import KEY_VARIABLES, keys_needed_by
from attestd.wire.display import clip
from attestd.wire.listener_url import PLACEHOLDER_KEY

__all__ = ["Capture", "CaptureResult", "Fixture", "load_fixture", "record", "replay_run"]

StrPath = str | os.PathLike[str]

_TEST = '''\
"""Drafted from a recorded run. Keep the checks that say what the agent must do, and add your own."""

from pathlib import Path

{imports}
FIXTURE = Path(__file__).parent / {fixture!r}


{marker}def test_{name}(attest):
{get_trace}
    chain = expect(trace)
{checks}
    attest.evaluate(chain)
'''
_STORED_TRACE = """\
    # This checks the stored run. To check today's agent, run it in `with watch(replay=FIXTURE) as run:`.
    trace = load_fixture(FIXTURE).trace"""
_WITH_WORLD = ' | {"world": load_fixture(FIXTURE).world}'
_XFAIL = '@pytest.mark.xfail(strict=True, reason="the recorded run shows a bug")\n'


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
    arguments = [f"{option}={os.fspath(value)}" for option, value in options.items() if value is not None]
    served = Served(["capture", *arguments, *["--expect-fail"] * expect_fail], engine_path, CaptureError)
    with served.stack:
        yield (capture := Capture(served.env))
        _flush_tracer()
        environ = [f"{variable}={value}" for variable, value in own_environment().items()]
        line = msgspec.json.encode(
            {"finalize": True, "environ": [it.encode(errors="replace").decode() for it in environ]}
        )
        ending = served.finish(line)
    capture.result = result = CaptureResult(Path(ending["fixture"]), ending["verified"], ending["outcome"])
    if result.outcome == "not_verified":
        rows = [
            f"  {it['status']} {it['contract']}: {it['explanation']}" for it in load_fixture(result.fixture).results
        ]
        problem = "no drafted check fails" if expect_fail else "its trace or a drafted check is not sound"
        raise CaptureError("\n".join([f"{result.fixture} was written, but {problem}", *rows]))
    if result.verified and emit_test:
        result.test_file = _draft_test(load_fixture(result.fixture))


def _flush_tracer() -> None:
    if tracing := sys.modules.get("opentelemetry.trace"):
        getattr(tracing.get_tracer_provider(), "force_flush", lambda: None)()


def _draft_test(fixture: Fixture) -> Path:
    name, folder = fixture.name.replace("-", "_").replace(".", "_"), fixture.path.absolute().parent
    text = _TEST.format(
        imports="import pytest\n\n" * fixture.expect_fail + "from attest import expect, load_fixture\n",
        fixture=f"{folder.name}/{fixture.path.name}",
        marker=_XFAIL * fixture.expect_fail,
        name=name,
        get_trace=_STORED_TRACE,
        # Tool names come from a model, so they appear only inside Python's own literals.
        checks="\n".join(
            f"    chain.assertion({it['type']!r}, {it['spec']!r}{_WITH_WORLD * (it['type'] == 'effect')})"
            for it in fixture.contracts
        ),
    )
    path = folder.parent / f"test_{name}.py"
    with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path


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
    fixture = load_fixture(path)
    recorded = fixture.source.get("command")
    if world is None and fixture.world is not None:
        raise CaptureError(f"{path}: was recorded with a simulated world; pass its file as world=")
    if not recorded:
        raise CaptureError(f"{path}: stores no command; run its agent in `with watch(replay=Path(...))`")
    if command is not None and list(command) != recorded:
        raise CaptureError(f"{path}: was recorded with the command {recorded}, not {list(command)}")
    environment = {name: value for name, value in own_environment().items() if name not in KEY_VARIABLES}
    environment |= dict.fromkeys(["OPENAI_API_KEY", *keys_needed_by(fixture.path)], PLACEHOLDER_KEY)
    with tempfile.TemporaryDirectory() as folder, using(starting_engine, True):
        out = Path(folder, "trace.json")
        options = [f"--fixture={fixture.path.absolute()}", f"--trace-out={out}", "--no-live", "--json"]
        options += [] if world is None else [f"--world={Path(world).absolute()}"]
        stdout, stderr = _run(
            [resolve_engine(engine_path), "replay", *options, "--", *recorded], cwd, environment, timeout
        )
        said = clip(stderr[-4000:].decode(errors="replace").strip(), 4000)
        if not (stdout and out.exists()):
            raise CaptureError(said)
        ending = msgspec.json.decode(stdout)
        if ending["summary"]["misses"] or ending["summary"]["unused"]:
            raise CaptureError(said)
        if ending["exit_code"] != (expected := fixture.source.get("exit_code") or 0):
            raise CaptureError(
                f"the command exited with {ending['exit_code']}, and with {expected} when recorded\n{said}"
            )
        return Trace.from_dict(msgspec.json.decode(out.read_bytes()))


def _run(command: list[str], cwd: StrPath | None, env: dict[str, str], timeout: float) -> tuple[bytes, bytes]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        try:
            return process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            for each in [*(engine := psutil.Process(process.pid)).children(recursive=True), engine]:
                with suppress(psutil.Error):
                    each.kill()
            raise CaptureError(f"the command did not end within {timeout:g} s") from None
