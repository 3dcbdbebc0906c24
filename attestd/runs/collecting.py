"""A finished run, as a report and as stored results.

The run's lines come in pieces of any size. `find_traces` and `digest` do the heavy work on whole lines and have no
effects, so a worker can run them. `Run` holds what they give, on disk once that is much.
"""

from collections import Counter
from hashlib import sha256
from typing import IO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attestd.results.keeping import Redaction, Unasked
from attestd.results.recorded_report import Prepared, RecordedReport, prepare
from attestd.results.recording import Recorded
from attestd.runs.records import Attempt, RunEntry, RunnerTest, batches_of, read_lines
from attestd.runs.summary import Summary, summarize
from attestd.settings import Settings
from attestd.store.database import Database
from attestd.wire.display import clip
from attestd.wire.messages import ReplayUse
from attestd.wire.report import TestReplay, TestRow
from attestd.wire.rows import Row
from attestd.wire.trace_room import Room

# A trace's key in the report, and whether the trace appears there for the first time.
TraceKey = tuple[str, bool]
_MESSAGE_BYTES = 4000


class _Named(Struct):
    trace_id: str | None = None


class Digest(Struct):
    summary: Summary
    prepared: list[Prepared]


def has_traces(lines: bytes) -> bool:
    """False only if `find_traces` would find none."""
    return b'"trace"' in lines


def find_traces(lines: bytes) -> list[tuple[str, bytes]]:
    """The id and the hash of each embedded trace, in order."""
    return [
        (msgspec.json.decode(batch.trace, type=_Named).trace_id or "trace", sha256(batch.trace).digest())
        for line in read_lines(lines)
        for entry in line
        for batch, _ in batches_of(entry.attempt)
        if batch.trace
    ]


def digest(
    lines: bytes, trace_keys: list[TraceKey], for_report: bool, for_store: bool, unasked: Unasked | None = None
) -> Digest:
    entries, keys = read_lines(lines), iter(trace_keys)
    reported, stored, traces = [], [], {}
    unasked = replace(unasked or Unasked(), traces={})
    redaction = Redaction(unasked.secrets, unasked.dotenv, for_client=True)
    for line in entries:
        namesakes = []
        for entry in line:
            rows: list[Row] = []
            own = _redaction_of(entry, redaction)
            for batch, trial in batches_of(entry.attempt):
                key, is_new = next(keys) if batch.trace else (None, False)
                if key and is_new:
                    traces[key] = own.trace(key, batch.trace) or b"{}"
                elif for_store and entry.test and batch.local_trace:
                    key = sha256(entry.test.test_id.encode() + batch.local_trace).hexdigest()[:20]
                    unasked.traces[key] = bytes(batch.local_trace)
                for row in batch.rows:
                    row.trial, row.trace_id = trial, key
                if batch.rows and not rows:
                    batch.rows[0].input_hash = batch.input_hash
                rows += batch.rows
            if entry.test:
                _count_each_run_once(rows)
                # The store gets the report's rows, or it would not know that report for the run that it has.
                namesakes.append(own.named(_test_of(entry.test, entry, own), own.rows(rows)))
            if entry.case and entry.case.message:
                entry.case.message = own.text(entry.case.message)
        reported += namesakes
        rows = [row for _, its in namesakes for row in its]
        if namesakes and (rows or any(entry.uses_attest for entry in line)):
            # Rows cannot tell two tests of one id apart, so the store has one result, which fails if either did.
            failed = [test for test, _ in namesakes if test.outcome == "failed"]
            stored.append((failed[-1] if failed else namesakes[0][0], rows))
    prepared = [prepare(stored, traces, False, for_store, unasked), prepare(reported, traces, for_report, False)]
    return Digest(summarize(entries), prepared)


def _redaction_of(entry: RunEntry, redaction: Redaction) -> Redaction:
    """A test's error, a plugin's verdict or a row about another trace may quote a secret of any of its traces."""
    trials = [trial for run in entry.attempt.trial_runs for trial in run.trials]
    batches = [*entry.attempt.batches, *(batch for trial in trials for batch in trial.batches)]
    traces = [trace for batch in batches if (trace := batch.trace or batch.local_trace)]
    return redaction.of_traces(traces) if traces else redaction


def _count_each_run_once(rows: list[Row]) -> None:
    """A trace that is evaluated again may have grown, so its last batch speaks for it."""
    seen = set()
    for row in reversed(rows):
        if facts := row.agent:
            key, facts.trace_id = (row.trial, facts.trace_id), None
            row.agent = None if key in seen else facts
            seen.add(key)


def _own_failure(test: RunnerTest, attempt: Attempt) -> str | None:
    """Why a test failed, if not for its checks. Attest gives the verdict on trials, also on one that raised."""
    raised = (trial.error for run in attempt.trial_runs for trial in run.trials if trial.error)
    return test.message or next(raised, None) if test.outcome == "failed" else None


def _test_of(test: RunnerTest, entry: RunEntry, redaction: Redaction) -> TestRow:
    attempt = entry.attempt
    trials = sum([len(run.trials) for run in attempt.trial_runs])
    replay = _replay_of(attempt.replays) if attempt.replays else None
    described = msgspec.structs.asdict(test)
    message = _own_failure(test, attempt)
    described["message"] = clip(redaction.text(message), _MESSAGE_BYTES) if message else None
    case = entry.case.row(test.test_id, test.outcome) if entry.case else None
    return TestRow(**described, trials=trials or None, replay=replay, case=case)


def _replay_of(uses: list[ReplayUse]) -> TestReplay:
    return TestReplay(
        tuple(dict.fromkeys(use.fixture for use in uses)),
        "auto" if any(use.mode == "auto" for use in uses) else "strict",
        sum([use.replayed for use in uses]),
        sum([use.live for use in uses]),
        sum([use.misses for use in uses]),
        next((use.miss for use in uses if use.miss), None),
    )


class Run:
    def __init__(self) -> None:
        self.summary = Summary()
        self._collected = RecordedReport()
        self._keys: dict[bytes, str] = {}
        self._uses: Counter[str] = Counter()

    @property
    def room(self) -> Room:
        return self._collected.room

    def close(self) -> None:
        self._collected.close()

    def name_traces(self, found: list[tuple[str, bytes]]) -> list[TraceKey]:
        """Equal traces share a key. Different traces with one id become `ID#2`, `ID#3` and so on."""
        keys = []
        for trace_id, content in found:
            if is_new := content not in self._keys:
                key = trace_id
                while key in self._uses:
                    self._uses[trace_id] += 1
                    key = f"{trace_id}#{self._uses[trace_id]}"
                self._uses[key], self._keys[content] = 1, key
            keys.append((self._keys[content], is_new))
        return keys

    def add(self, part: Digest) -> None:
        self.summary.add(part.summary)
        for prepared in part.prepared:
            self._collected.add_prepared(prepared)

    def end(self, timestamp: str | None, simulated: bool) -> None:
        """With one timestamp, the store knows a run's report for the run that it has already."""
        collected, charge = self._collected, self.summary.charge
        collected.usage, collected.replay = self.summary.usage, self.summary.replay
        collected.extras["total_cost"] = collected.usage.cost_usd
        collected.simulated = simulated or charge.simulated
        collected.budget_exceeded = charge.budget_exceeded
        collected.timestamp = timestamp or collected.timestamp

    def write_report(self, file: IO[bytes], tests_collected: int | None) -> None:
        self._collected.write(file, tests_collected)

    def store(self, store: Database, owner: str, source: str, settings: Settings) -> Recorded:
        return self._collected.store(store, owner, source, settings)
