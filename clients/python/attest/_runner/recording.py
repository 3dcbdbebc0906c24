"""The end of the run: its report, its summary and its stored results.

The first two must exist even if no engine can start, so they call the engine's own code in this process.
"""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol

from msgspec import Raw
from msgspec.json import decode, encode

from attest._proto.codec import ENGINE_ERRORS
from attest._runner.fixture import AttestEngineFixture
from attest.config import is_simulation_mode
from attestd.files import FileProblem, replacing
from attestd.runs.records import read_lines
from attestd.runs.summary import summarize
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.redaction import secrets_in
from attestd.wire.display import printable
from attestd.wire.limits import MIB

_PART_BYTES = 4 * MIB
# Not ATTEST_ENGINE_TIMEOUT: the last part stores the whole run, and may have to wait for other writers.
_TIMEOUT_S = 120.0
_QUIET_S = 5.0
_WAITING = "still storing this run; if another program has locked the store, this waits up to a minute"


class FinishedRun(Protocol):
    timestamp: str
    variables: set[tuple[str, bytes]]

    def lines(self) -> list[bytes]: ...


def lines_of(entries: Iterable[dict[str, Any]]) -> list[bytes]:
    """The run as `attestd.runs.records` reads it. An entry's `attempt` and `charges` are JSON text already."""
    by_test: dict[str | None, list[dict[str, Any]]] = {}
    for entry in entries:
        encoded = {name: Raw(entry[name]) for name in ("attempt", "charges") if name in entry}
        by_test.setdefault(entry.get("test", {}).get("test_id"), []).append(entry | encoded)
    return [encode(namesakes) + b"\n" for namesakes in by_test.values()]


def _joined(lines: list[bytes]) -> Iterator[bytes]:
    """Whole lines, a few megabytes at a time, so that no step holds every row of a large run."""
    part = bytearray()
    for line in lines:
        part += line
        if len(part) >= _PART_BYTES:
            yield bytes(part)
            part.clear()
    yield bytes(part)


def write_report(path: Path, log: FinishedRun, tests_collected: int) -> str | None:
    """Returns why it could not be written, if so."""
    from attestd.results.keeping import Unasked
    from attestd.runs.collecting import Run, digest, find_traces, has_traces  # heavy, and few runs want a report

    with closing(Run()) as run:
        unasked = Unasked(secrets=_secrets(log))
        for part in _joined(log.lines()):
            run.add(digest(part, run.name_traces(find_traces(part) if has_traces(part) else []), True, False, unasked))
        run.end(log.timestamp, is_simulation_mode())
        try:
            with replacing(path) as file:
                run.write_report(file, tests_collected)
        except FileProblem as problem:
            return str(problem)
    return None


def write_summary(terminal: Any, lines: list[bytes], with_costs: bool) -> None:
    for section in summarize(read_lines(line)[0] for line in lines).sections(with_costs):
        if section.title:
            terminal.write_sep("=", section.title)
        terminal.write_line("\n".join(section.lines))


def store_run(engine: AttestEngineFixture, log: FinishedRun) -> None:
    """Whatever goes wrong here is one line on stderr, and changes no outcome."""
    notice = threading.Timer(_QUIET_S, _say, [_WAITING])
    notice.start()
    try:
        engine.start()
        try:
            problem = _send(engine, log)
        except ConnectionError:
            # The engine died during the run, or just now. Sending the same run twice stores it once.
            engine._manager.restart_sync()
            problem = _send(engine, log)
    except ENGINE_ERRORS as error:
        problem = printable(str(error))
    finally:
        notice.cancel()
    if problem:
        _say(f"this run was not recorded: {problem}")


def _say(message: str) -> None:
    print(f"\nattest: {message}", file=sys.stderr, flush=True)


def _secrets(log: FinishedRun) -> list[str]:
    """A daemon knows none of them, and a private engine not those that were set after it started."""
    secrets = [secret for name, value in log.variables for secret in secrets_in({name: value.decode()})]
    with suppress(FileProblem, OSError):
        secrets += secrets_in_dotenv(Path.cwd())
    return [secret.encode(errors="replace").decode() for secret in secrets]


def _send(engine: AttestEngineFixture, log: FinishedRun) -> str | None:
    """Returns why the run was not stored, if so."""
    if "test_runs" not in engine._manager.capabilities:
        return None
    link, data = engine._manager._current_link(), memoryview(b"".join(log.lines()))
    params = {"store": True, "source": "pytest", "timestamp": log.timestamp, "secrets": _secrets(log)}
    for number, start in enumerate(range(0, len(data), _PART_BYTES)):
        end = start + _PART_BYTES
        part = {"data": data[start:end], "part": number, "more": end < len(data)}
        reply = link.call("finish_run", params | part, _TIMEOUT_S)
    problem: str | None = decode(reply).get("not_stored")
    return problem
