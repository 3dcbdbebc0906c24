"""`finish_run` and `read_report`: a run's lines come in parts, and its report goes back in parts.

The engine never writes at a client's path, since a shared daemon may have other rights or see other files.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from msgspec import DecodeError, Meta, Raw, Struct

from attestd.engine.session import Session
from attestd.files import FileProblem
from attestd.results.keeping import Unasked, room_under
from attestd.results.recording import Recorded
from attestd.results.status import Refused
from attestd.runs.collecting import Run, digest, find_traces, has_traces
from attestd.runs.summary import Section
from attestd.settings import SettingsError
from attestd.store.database import StoreError
from attestd.store.spool import Spool
from attestd.wire.display import clip, printable
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.limits import MIB
from attestd.wire.repair import repair
from attestd.wire.requests import read_params

T = TypeVar("T")

# These bound the temporary files and the memory that one session can fill.
MAX_RUN_BYTES = 4096 * MIB
MAX_TEST_BYTES = 256 * MIB
_REPORT_PART_BYTES = 2 * MIB
_INVALID = "invalid finish_run params"


class FinishParams(Struct, omit_defaults=True):
    """`data` is the next bytes of the run's lines, cut anywhere. Every part has the same `report` and `store`."""

    data: bytes
    # Part 0 starts afresh. The run ends with the first part that does not have `more`.
    part: int = 0
    more: bool = False
    report: bool = False
    store: bool = False
    source: Annotated[str, Meta(pattern=r"^[\w.-]{1,40}$")] = "client"
    timestamp: Annotated[str, Meta(max_length=40)] | None = None
    simulated: bool = False
    # To keep out of the store, in every part: the values of secret variables, and the text of `.env`.
    secrets: Annotated[list[str], Meta(max_length=100_000)] = []
    dotenv: str = ""


class Finished(Struct, omit_defaults=True):
    summary: list[Section]
    recorded: Recorded | None = None
    # Why the run was not stored. That is no refusal, since the summary and the report are whole.
    not_stored: str | None = None


class ReportPart(Struct):
    # Empty at the end.
    data: bytes


class _Upload:
    def __init__(self) -> None:
        self.run = Run()
        self.parts = self._bytes = 0
        self._open_line: list[bytes] = []
        weakref.finalize(self, self.run.close)  # a session may end between two parts

    def whole_lines(self, params: FinishParams) -> list[bytes]:
        """The pieces of the lines that this part completes."""
        if params.part != self.parts:
            raise InvalidParams(_INVALID, f"got part {params.part} where part {self.parts} was due; start from part 0")
        self.parts += 1
        self._bytes += len(params.data)
        if self._bytes > MAX_RUN_BYTES or sum(map(len, self._open_line)) > MAX_TEST_BYTES:
            limits = f"{MAX_RUN_BYTES // MIB} MiB, and one test {MAX_TEST_BYTES // MIB} MiB"
            raise InvalidParams(_INVALID, f"a run can be at most {limits}")
        end = params.data.rfind(b"\n") + 1 if params.more else len(params.data)
        if params.more and not end:
            self._open_line.append(params.data)
            return []
        pieces, self._open_line = [*self._open_line, params.data[:end]], [params.data[end:]]
        return pieces


_uploads: weakref.WeakKeyDictionary[Session, _Upload] = weakref.WeakKeyDictionary()
_reports: weakref.WeakKeyDictionary[Session, Spool] = weakref.WeakKeyDictionary()


async def finish_run(session: Session, sent: Raw) -> Finished:
    # Taken out first, so that a refused part ends the whole run.
    upload = _uploads.pop(session, None)
    _drop_report(session)
    params = await session.work(read_params, "finish_run", sent, FinishParams)
    if upload is None or params.part == 0:
        upload = _Upload()
        session.forget("run")
    session.keep("run")
    run = upload.run
    if pieces := upload.whole_lines(params):
        found = await session.work(_on_lines, find_traces, pieces) if _may_hold_traces(pieces) else []
        keys = await to_thread.run_sync(run.name_traces, found)
        unasked = Unasked(room=room_under(session.settings, run.room), secrets=params.secrets, dotenv=params.dotenv)
        await to_thread.run_sync(
            run.add, await session.work(_on_lines, digest, pieces, keys, params.report, params.store, unasked)
        )
    if params.more:
        _uploads[session] = upload
        return Finished([])
    run.end(params.timestamp, params.simulated)
    if params.report:
        await to_thread.run_sync(_write_report, session, run)
    else:
        session.forget("run")
    finished = Finished(run.summary.sections())
    try:
        if params.store:
            finished.recorded = await to_thread.run_sync(
                run.store, session.engine.store, session.owner, params.source, session.settings
            )
    except (StoreError, SettingsError, Refused) as fault:
        finished.not_stored = printable(str(fault))
    return finished


async def read_report(session: Session, _: Raw) -> ReportPart:
    if (report := _reports.get(session)) is None:
        raise InvalidParams("there is no report to read", "call finish_run with `report: true` first")
    session.keep("run")
    if not (data := report.read(_REPORT_PART_BYTES)):
        session.forget("run")
        _drop_report(session)
    return ReportPart(data)


def _may_hold_traces(pieces: list[bytes]) -> bool:
    return sum(map(len, pieces)) > 16 * MIB or has_traces(b"".join(pieces))


def _on_lines(function: Callable[..., T], pieces: list[bytes], *arguments: Any) -> T:
    lines = b"".join(pieces)
    try:
        with suppress(DecodeError):
            return function(lines, *arguments)
        # JavaScript writes half of an emoji as a lone surrogate.
        return function(repair(lines), *arguments)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidParams(_INVALID, clip(f"data: {error}")) from None


def new_report(session: Session) -> Spool:
    """The file that `read_report` reads from now on."""
    _drop_report(session)
    report = _reports[session] = Spool()
    weakref.finalize(session, report.close)
    return report


def _write_report(session: Session, run: Run) -> None:
    report = new_report(session)
    try:
        run.write_report(report, None)
        report.seek(0)
    except (FileProblem, OSError) as problem:
        _drop_report(session)
        raise EngineFault("the report cannot be made", str(problem)) from None


def _drop_report(session: Session) -> None:
    if (report := _reports.pop(session, None)) is not None:
        report.close()
