"""`record_run`: a client's report, sent in parts, stored all or nothing."""

from typing import Annotated
from weakref import WeakKeyDictionary

from anyio import to_thread
from msgspec import Meta, Raw, Struct, json, msgpack
from msgspec.structs import replace

from attestd.engine.session import Session
from attestd.files import FileProblem
from attestd.gate.report import parse_report
from attestd.results.keeping import Redaction
from attestd.results.origin import origin_of
from attestd.results.recording import Recorded, Recording, assess, id_of, tests_with_rows, tests_without_an_entry
from attestd.results.retention import Retention
from attestd.results.status import Refused
from attestd.results.upload import MAX_RECORDING_BYTES
from attestd.settings import SettingsError
from attestd.store.database import StoreError
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.limits import MIB
from attestd.wire.report import LenientRow, Report
from attestd.wire.requests import read_params
from attestd.wire.rows import Row
from attestd.wire.values import encode

# Rows wait in memory for their test.
MAX_WAITING_BYTES = 128 * MIB
_decode_rows = json.Decoder(list[LenientRow]).decode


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


class _Digest(Struct):
    """What a worker makes of one part."""

    # Without its tests, rows and traces.
    facts: Report
    packed: bytes
    # The rows whose test is still to come, as JSON, by test id.
    waiting: dict[str, bytes]
    in_traces: dict[str | None, list[str]]


class _Upload:
    def __init__(self) -> None:
        self.recording = Recording()
        self.parts = self._bytes = 0
        self.waiting: dict[str, list[bytes]] = {}
        self._waiting_bytes = 0
        # The secrets that the traces so far gave away, which a later row may quote.
        self.in_traces: dict[str | None, list[str]] = {}

    def begin_part(self, params: RecordParams, test_ids: list[str]) -> dict[str, list[bytes]]:
        """Hands over the rows that waited for these tests, or for the end."""
        if params.part != self.parts:
            raise Refused(f"got part {params.part} where part {self.parts} was due; start again from part 0")
        self.parts += 1
        self._bytes += len(params.report)
        if self._bytes > MAX_RECORDING_BYTES:
            raise Refused(f"a recording can be at most {MAX_RECORDING_BYTES // MIB} MiB")
        due = test_ids if params.more else list(self.waiting)
        taken = {test_id: rows for test_id in due if (rows := self.waiting.pop(test_id, None))}
        self._waiting_bytes -= sum([len(some) for rows in taken.values() for some in rows])
        return taken

    def add(self, digest: _Digest) -> None:
        self.recording.add_facts(digest.facts)
        self.recording.add_packed(digest.packed)
        self.in_traces = digest.in_traces
        for test_id, rows in digest.waiting.items():
            self.waiting.setdefault(test_id, []).append(rows)
            self._waiting_bytes += len(rows)
        if self._waiting_bytes > MAX_WAITING_BYTES:
            raise Refused(f"at most {MAX_WAITING_BYTES // MIB} MiB of rows can be sent ahead of their tests")


_uploads: WeakKeyDictionary[Session, _Upload] = WeakKeyDictionary()


async def record_run(session: Session, sent: Raw) -> Recorded:
    # Taken out first, so that a refused part ends the whole recording.
    upload = _uploads.pop(session, None)
    try:
        params, test_ids = await session.work(_read, sent)
        if upload is None or params.part == 0:
            upload = _Upload()
            session.forget("recording")
        earlier = await to_thread.run_sync(upload.begin_part, params, test_ids)
        await to_thread.run_sync(upload.add, await session.work(_digest, params, earlier, upload.in_traces))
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


# The rest runs in a worker.


def _read(sent: Raw) -> tuple[RecordParams, list[str]]:
    params = read_params("record_run", sent, RecordParams)
    test_ids = [*map(id_of, _report_in(params).tests)]
    return replace(params, also_used=params.also_used.intersection(test_ids)), test_ids


def _report_in(params: RecordParams) -> Report:
    # Clients generate this, so skip the duplicate-key check.
    return parse_report(bytes(params.report), opaque=("traces", "results", "tests"))


def _digest(params: RecordParams, earlier: dict[str, list[bytes]], in_traces: dict[str | None, list[str]]) -> _Digest:
    report, redaction = _report_in(params), Redaction(for_client=True)
    redaction.in_traces = in_traces
    traces = [*redaction.traces(report.traces)]
    waiting: dict[str, list[Row]] = {
        test_id: [row for some in rows for row in _decode_rows(some)] for test_id, rows in earlier.items()
    }
    tests = [*tests_with_rows(report, waiting, lambda test: id_of(test) in params.also_used)]
    if not params.more:
        tests += tests_without_an_entry(waiting)
    return _Digest(
        replace(report, tests=[], results=[], traces={}),
        msgpack.encode([[assess(test, rows, redaction) for test, rows in tests], traces]),
        {test_id: encode(rows) for test_id, rows in waiting.items()},
        in_traces,
    )
