"""`record_run`: a client's report, sent in parts, stored all or nothing."""

from typing import Annotated
from weakref import WeakKeyDictionary

from anyio import to_thread
from msgspec import Meta, Raw, Struct

from attestd.engine.session import Session
from attestd.files import FileProblem
from attestd.gate.report import parse_report
from attestd.results.origin import origin_of
from attestd.results.recording import Recorded, Recording
from attestd.results.retention import Retention
from attestd.results.status import Refused
from attestd.results.upload import MAX_RECORDING_BYTES
from attestd.settings import SettingsError
from attestd.store.database import StoreError
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.limits import MIB
from attestd.wire.report import Report
from attestd.wire.requests import read_params

# Rows wait in memory for their test.
MAX_WAITING_BYTES = 128 * MIB


class RecordParams(Struct):
    """`report` is report-v2 with some of the run's tests, rows and traces. No row comes later than its test."""

    report: Raw
    # Part 0 starts afresh. The run is stored with the first part that does not have `more`.
    part: int = 0
    more: bool = False
    # Tests that used Attest although they have no rows.
    also_used: frozenset[str] = frozenset()
    # Read from the last part. The default run id is the session's.
    run_id: str | None = None
    source: Annotated[str, Meta(pattern=r"^[\w.-]{1,40}$")] = "client"


class _Upload:
    def __init__(self) -> None:
        self.recording = Recording()
        self.parts = 0
        self._bytes = self._waiting_bytes = 0

    def add(self, params: RecordParams, report: Report) -> None:
        if params.part != self.parts:
            raise Refused(f"got part {params.part} where part {self.parts} was due; start again from part 0")
        self.recording.add_report(report, params.also_used)
        self.parts += 1
        self._bytes += len(params.report)
        self._waiting_bytes += len(params.report) - sum(map(len, report.traces.values()))
        if not self.recording.waiting:
            self._waiting_bytes = 0
        if self._bytes > MAX_RECORDING_BYTES:
            raise Refused(f"a recording can be at most {MAX_RECORDING_BYTES // MIB} MiB")
        if self._waiting_bytes > MAX_WAITING_BYTES:
            raise Refused(f"at most {MAX_WAITING_BYTES // MIB} MiB of rows can be sent ahead of their tests")


_uploads: WeakKeyDictionary[Session, _Upload] = WeakKeyDictionary()


async def record_run(session: Session, sent: Raw) -> Recorded:
    # Taken out first, so that a refused part ends the whole recording.
    upload = _uploads.pop(session, None)
    try:
        params, report = await session.work(_read, sent)
        if upload is None or params.part == 0:
            upload = _Upload()
            session.forget("recording")
        await to_thread.run_sync(upload.add, params, report)
        if params.more:
            _uploads[session] = upload
            session.keep("recording")
            return Recorded(None, 0)
        session.forget("recording")
        run_id = params.run_id or session.settings.run_id
        return await to_thread.run_sync(
            upload.recording.save,
            session.engine.store,
            session.owner,
            params.source,
            run_id,
            Retention.of(session.settings),
            await to_thread.run_sync(origin_of, session.settings),
        )
    except (FileProblem, Refused) as problem:
        raise InvalidParams("invalid record_run params", str(problem)) from None
    except (StoreError, SettingsError) as fault:
        raise EngineFault("the results were not stored", str(fault)) from None


def _read(sent: Raw) -> tuple[RecordParams, Report]:
    params = read_params("record_run", sent, RecordParams)
    # Clients generate this, so skip the duplicate-key check.
    return params, parse_report(bytes(params.report), opaque=("traces", "results", "tests"))
