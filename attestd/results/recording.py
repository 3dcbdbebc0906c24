"""Collects one recording, on disk if it is large, and stores it all or nothing.

Each test is assessed and added to a fingerprint of the content. `save` writes the tests as a hidden draft, in short
transactions, and shows the draft in the last one. A recording whose fingerprint is stored already adds nothing.
"""

import time
import weakref
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from attestd.gate.case_results import NO_INPUT
from attestd.identity import identity_of
from attestd.results.attempts import drop_earlier_attempts
from attestd.results.keeping import Redaction
from attestd.results.metrics import metrics_of, without_repeated_texts
from attestd.results.origin import UNKNOWN, Origin
from attestd.results.records import Annex
from attestd.results.retention import KEEP_ALL, Retention
from attestd.results.status import Refused, counts_of, determine_status
from attestd.store.database import Database, StoreError
from attestd.store.result_drafts import drafting
from attestd.store.result_runs import Counts, RunFacts, RunTable, common_folder, storable
from attestd.store.result_terms import terms_of
from attestd.store.result_traces import TraceEntry, TraceTable
from attestd.store.results import Entry, ResultTable, key_of
from attestd.store.spool import Spool
from attestd.wire.display import clip
from attestd.wire.limits import MIB
from attestd.wire.report import Report, TestRow
from attestd.wire.rows import Row
from attestd.wire.trace_room import Room

T = TypeVar("T")

# A run id is indexed whole, and PostgreSQL's index entries are short.
MAX_RUN_ID_BYTES = 1000
NO_TEST = "(outside any test)"
_MESSAGE_BYTES = 4000
_CHUNK_BYTES = 4 * MIB


class Recorded(Struct, gc=False):
    """`run_id` is None when no test used Attest. `added` is 0 then, and for a recording that was stored before."""

    run_id: str | None
    added: int


class Assessed(Struct, array_like=True, gc=False):
    """A test, ready for a recording. Any process can make one."""

    entry: Entry
    cost: float
    has_rows: bool
    # Whether it comes from a test runner, and so may replace an earlier attempt.
    is_attempt: bool
    # What it adds to the recording's fingerprint.
    content: bytes


_unpack_test = msgspec.msgpack.Decoder(Assessed).decode


def assess(test: TestRow, rows: Sequence[Row], redaction: Redaction) -> Assessed:
    test, rows = redaction.named(test, rows)
    record_hash, input_hash = (rows[0].record_hash, rows[0].input_hash) if rows else (None, "")
    test_id = storable(id_of(test))
    # Without the rows' trace keys, which differ between a run's own recording and its report.
    findings = [(row.assertion_id, row.status, row.score, row.explanation, row.actual) for row in rows]
    content = sha256(
        msgspec.json.encode([test_id, test.outcome, test.duration_ms, findings])
        + (record_hash or input_hash or "").encode()
    ).digest()
    if rows and (case := rows[0].record):  # the report's id has the record's place, which changes
        test_id = storable(f"{test.file}::{test.name if case == NO_INPUT else case}")
    redaction = redaction.of_test(rows)
    rows, message = redaction.rows(rows), test.message and clip(redaction.text(test.message), _MESSAGE_BYTES)
    found = metrics_of(test, rows, message)
    status = determine_status([metric.is_successful for metric in found.metrics.values()], bool(found.not_evaluated))
    annex = Annex(test.outcome, input_hash=input_hash, runner_message=message)
    name = storable(test.name) or test_id
    reported = replace(test, message=message), without_repeated_texts(rows, found)
    documents = msgspec.json.encode(found), msgspec.json.encode(annex), _deflated(msgspec.json.encode(reported))
    # A test keeps its history whichever secrets a run took out of its id.
    key = identity_of(test_id) if test_id == test.test_id else key_of(test_id)
    entry = Entry(key, status, status, test_id, name, storable(test.file), test.line, *documents)
    add_terms(entry)
    return Assessed(entry, sum([row.cost for row in rows]), bool(rows), input_hash is not None, content)


def add_terms(entry: Entry) -> None:
    entry.reviewed, entry.problems, entry.names, entry.words = terms_of(
        entry.test_id, entry.name, entry.status, entry.test_metrics, entry.annex
    )


class _Chunks(Generic[T]):
    """Items in chunks, of which memory holds one."""

    def __init__(self, chunk_type: type[list[T]]) -> None:
        self._chunk_type = chunk_type
        self._chunk: list[T] = []
        self._size = 0
        self._spool = Spool()
        # A session may end between two parts, and nothing else would close it then.
        weakref.finalize(self, self._spool.close)

    def add(self, item: T, size: int) -> None:
        self._chunk.append(item)
        self._size += size
        if self._size >= _CHUNK_BYTES:
            self._spool.append_part(msgspec.msgpack.encode(self._chunk))
            self._chunk, self._size = [], 0

    def chunks(self) -> Iterator[list[T]]:
        if self._spool.fault:
            raise StoreError(self._spool.fault)
        for packed in self._spool.parts():
            yield msgspec.msgpack.decode(packed, type=self._chunk_type)
        yield self._chunk


class Recording:
    """What one process has to say about a run. Nothing reaches the store before `save`."""

    def __init__(self) -> None:
        self.timestamp: str | None = None
        self.simulated = False
        self.budget_exceeded = False
        # What is left for the traces that nobody asked for.
        self.room = Room()
        self._redaction = Redaction(for_client=True)
        # The folder or file that holds every test so far.
        self._folder: str | None = None
        self._cost = 0.0
        self._has_attempts = False
        self._statuses: Counter[str] = Counter()
        # Digests of the tests with rows, and of those without.
        self._digests: defaultdict[bool, Any] = defaultdict(sha256)
        self._entries = _Chunks(list[Entry])
        self._traces = _Chunks(list[TraceEntry])

    def add_test(self, test: TestRow, rows: Sequence[Row]) -> None:
        self.add_assessed(assess(test, rows, self._redaction))

    def add_assessed(self, test: Assessed) -> None:
        entry = test.entry
        self._entries.add(entry, 3 * len(entry.test_metrics) + 4 * len(entry.test_id))
        self._folder = entry.file if self._folder is None else common_folder(self._folder, entry.file)
        self._statuses[entry.status] += 1
        self._cost += test.cost
        self._has_attempts |= test.is_attempt
        self._digests[test.has_rows].update(test.content)

    def add_trace(self, trace: TraceEntry) -> None:
        if trace.size is None or self.room.take(trace.size, trace.passed_test is not None):
            self._traces.add(trace, len(trace.deflated))

    def add_packed(self, packed: bytes) -> None:
        # One test at a time, since no other thread runs during a decoding.
        tests, traces = msgspec.msgpack.decode(packed, type=tuple[list[Raw], list[TraceEntry]])
        for test in tests:
            self.add_assessed(_unpack_test(test))
        for trace in traces:
            self.add_trace(trace)

    def add_facts(self, report: Report) -> None:
        self.timestamp = report.timestamp or self.timestamp
        self.simulated |= report.simulated
        self.budget_exceeded |= report.budget_exceeded

    def add_report(self, report: Report) -> None:
        """A test used Attest if it has rows or a replay, or failed with a message of its own."""
        self.add_facts(report)
        for trace in self._redaction.traces(report.traces):
            self.add_trace(trace)
        waiting: dict[str, list[Row]] = {}
        paired = tests_with_rows(report, waiting, lambda test: bool(test.message))
        for test, rows in *paired, *tests_without_an_entry(waiting):
            self.add_test(test, rows)

    def save(
        self,
        store: Database,
        owner: str,
        source: str,
        run_id: str | None,
        retention: Retention = KEEP_ALL,
        origin: Origin = UNKNOWN,
    ) -> Recorded:
        """Blocks. Without a `run_id`, the recording is a run of its own, unless some run has it already.

        Raises StoreError or Refused, and has then stored nothing.
        """
        check_run_id(run_id or "")
        if not self._statuses:
            return Recorded(None, 0)
        # A report does not show that a test without rows used Attest, yet must have its run's fingerprint.
        content = self._digests[max(self._digests)]
        # Whole seconds like a report's, so that the runs of one second stay in the order of storing.
        stated, now = _seconds(self.timestamp), time.time() // 1
        fingerprint = sha256(content.digest() + b"%r" % stated).hexdigest()
        facts = RunFacts(
            run_id or fingerprint[:12],
            source,
            stated if 0 < stated < now else now,
            self._cost,
            self.simulated,
            self.budget_exceeded,
            origin.project,
            " on ".join(filter(None, [origin.suite_file, self._folder])),
            origin.branch,
            origin.commit,
        )
        with drafting(store) as draft:
            runs, results = RunTable(draft.db, owner), ResultTable(draft.db, owner)
            trace_table = TraceTable(draft.db, owner)
            if holder := runs.holder_of(fingerprint, run_id):
                return Recorded(holder, 0)
            draft.start(owner, facts.run_id)
            for entries in draft.slices(self._entries.chunks()):
                results.add(draft.run, draft.seq, facts.ran_at, origin.project, entries)
            for traces in draft.slices(self._traces.chunks()):
                trace_table.add(draft.seq, origin.project, traces)
            if holder := runs.holder_of(fingerprint, run_id):  # another process stored it meanwhile
                draft.discard()
                return Recorded(holder, 0)
            draft.show(fingerprint)
            trace_table.drop_earlier_passes(draft.seq)
            statuses = self._statuses.copy()
            if self._has_attempts:
                statuses.subtract(drop_earlier_attempts(results, draft.run, draft.seq, origin.project))
            runs.count(runs.join(facts), sum((counts_of(*counted) for counted in statuses.items()), Counts()))
        retention.prune(store, owner)
        return Recorded(facts.run_id, self._statuses.total())


def tests_with_rows(
    report: Report, waiting: dict[str, list[Row]], also_used: Callable[[TestRow], bool]
) -> Iterator[tuple[TestRow, list[Row]]]:
    """The tests that used Attest. Rows whose test is not in this report stay in `waiting`, by test id."""
    tests: dict[str, TestRow] = {}
    for test in report.tests:
        if test.outcome == "failed" or id_of(test) not in tests:  # rows cannot tell two tests of one id apart
            tests[id_of(test)] = test
    listed_by: dict[str, str] = {}
    if not all(row.test_id for row in report.results):
        listed_by = {name: id_of(test) for test in report.tests for name in test.assertion_ids}
    for row in report.results:
        waiting.setdefault(row.test_id or listed_by.get(row.assertion_id, NO_TEST), []).append(row)
    for test_id, test in tests.items():
        if (rows := waiting.pop(test_id, [])) or test.replay or test.assertion_ids or also_used(test):
            yield test, rows


def tests_without_an_entry(waiting: dict[str, list[Row]]) -> Iterator[tuple[TestRow, list[Row]]]:
    for test_id in list(waiting):
        rows = waiting.pop(test_id)
        yield TestRow("unknown", test_id, file=rows[0].file or "", line=rows[0].line or 0), rows


def _deflated(data: bytes) -> bytes:
    # For so few bytes, setting up the default window takes longer than compressing them.
    stream = zlib.compressobj(1, wbits=11, memLevel=4)
    return stream.compress(data) + stream.flush()


def check_run_id(run_id: str) -> None:
    if len(storable(run_id).encode()) > MAX_RUN_ID_BYTES:
        raise Refused(f"a run id can be at most {MAX_RUN_ID_BYTES} bytes long")


def id_of(test: TestRow) -> str:
    return test.test_id or f"{test.file}::{test.name}"


def _seconds(timestamp: str | None) -> float:
    """0 if the report does not say when."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(timestamp or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0.0
