"""One watched run of an agent, as a plain object with no socket and no file.

    watch = Watch("refund", record="once", fixture=old_or_none, secrets=secrets_in(environment))
    decision = watch.before(Exchange(url, body, started_ms=now), credentials_in(headers, url))
    if isinstance(decision, Forward):
        ...  # make the real call, and fill in the response, status, content type and end of `decision.exchange`
        watch.after(decision)
    else:
        ...  # give the agent this Reply
    watch.trace(), watch.summary(), watch.failure(), watch.new_fixture()

Its methods may be called from several threads.
"""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from attestd.traces.messages.form import TranscriptError
from attestd.traces.otlp.conversion import Conversion
from attestd.traces.otlp.spans import Span
from attestd.traces.traffic import cost_of, trace_of
from attestd.traces.traffic.apis import REQUEST_READERS
from attestd.traces.traffic.streams import assemble, parsed
from attestd.traffic.allowance import Allowance
from attestd.traffic.fixture import MAX_EXCHANGES, MAX_FIXTURE_BYTES, Fixture, Source, TraceCheck
from attestd.traffic.matching import Player
from attestd.traffic.misses import explain_miss
from attestd.traffic.recording import is_same_run, make_fixture, redacted
from attestd.traffic.redaction import Redactor
from attestd.traffic.rewriting import is_stream
from attestd.traffic.routes import provider_of, route_of
from attestd.traffic.spans import add_spans, conversions_of
from attestd.wire.display import listing
from attestd.wire.exchange import Exchange
from attestd.wire.limits import MIB
from attestd.wire.trace import Gap, Trace, mark_incomplete
from attestd.wire.values import encode

RecordMode = Literal["once", "all", "none"]
_BINARY_TYPES = ("audio/", "image/", "video/", "application/octet-stream", "application/pdf", "application/zip")
_SECRET_WITHHELD = Gap(
    "a recorded reply held a secret that was taken out, and that its request did not hold",
    "Keep secrets out of the model's replies, or run this test without a replay.",
    "assistant",
)


class UnusableRecording(Exception):
    """A run cannot be kept as a fixture, or a fixture cannot be replayed. The message says why."""


class Forward(Struct):
    """Make the real call, fill in `exchange`, and pass this to `Watch.after`, whatever became of the call."""

    exchange: Exchange


class Reply(Struct):
    """Give the agent this response in place of a real one."""

    outcome: Literal["replayed", "miss", "refused"]
    status: int
    content_type: str
    # A JSON value, or text. A stream is one string.
    body: Any

    @property
    def content(self) -> bytes:
        return self.body.encode() if isinstance(self.body, str) else b"" if self.body is None else encode(self.body)

    @property
    def headers(self) -> dict[str, str]:
        # An SDK need not wait before it retries a recorded failure.
        return {"content-type": self.content_type, "x-attest-replay": self.outcome, "retry-after-ms": "1"}


class CallRecord(Struct, omit_defaults=True):
    seq: int
    provider: str
    api: str
    outcome: Literal["replayed", "live", "miss"]
    # The index of the recording that answered.
    exchange: int | None = None
    message: str | None = None


class Summary(Struct):
    fixture: str
    mode: Literal["strict", "auto"]
    replayed: int
    live: int
    misses: int
    unused: int
    live_cost_usd: float
    unpriced_live_calls: int
    records: list[CallRecord]


def body_of(content: bytes) -> Any:
    """An HTTP body as an Exchange holds it: a JSON object or list, else text. None if it is empty."""
    value = parsed(content) if content.lstrip()[:1] in (b"{", b"[") else None
    return (content.decode(errors="replace") or None) if value is None else value


class Watch:
    def __init__(
        self,
        name: str = "watched",
        *,
        record: RecordMode | None = None,
        fixture: Fixture | None = None,
        secrets: Iterable[str] = (),
        allow_unused: bool = False,
        live_keys: Iterable[str] | None = None,
        remedy: str | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        """Raises UnusableRecording if `fixture` is to be replayed and cannot be.

        - `name` is the fixture's name and the trace's id.
        - `record`: None only watches. `all` records. `none` replays, and without a fixture every call is a miss.
          `once` replays if there is a fixture, and records if not.
        - `fixture` is what is stored now.
        - `secrets` are values to keep out of fixtures and messages; see `redaction.secrets_in`.
        - `allow_unused` lets a replay pass although a recording was never asked for.
        - `live_keys` selects upstream's `auto` mode: a miss is forwarded if it carries one of these credentials.
        - `remedy` ends the message of a miss, and says how to record again.
        - `allowance` has to cover each live call. One that it does not cover is refused, and counts as a miss.
        """
        self.name = name
        self.is_recording = record == "all" or (record == "once" and fixture is None)
        self.is_replaying = record is not None and not self.is_recording
        self.redactor = Redactor(secrets)
        self._fixture = fixture
        self._allow_unused = allow_unused
        self._allowance = allowance
        self._live_keys = None if live_keys is None else set(live_keys) - {""}
        self._remedy = remedy or f"re-record with `attest capture --refresh {name}`"
        self._player = Player(fixture.exchanges if fixture and self.is_replaying else [], self.redactor)
        self._lock = threading.RLock()
        self._exchanges: list[Exchange] = []
        self._live: list[Exchange] = []
        self._records: list[CallRecord] = []
        self._spans: list[Span] = []
        self._problems: list[str] = []
        self._has_withheld = False
        self._bytes = 0
        self._clock_offset: float | None = None
        self._items: dict[bytes, Any] = {}
        if fixture and self.is_replaying:
            _refuse_unplayable(fixture)

    def before(self, exchange: Exchange, credentials: Iterable[str] = ()) -> Forward | Reply:
        """Decides about a call. `exchange` has its URL, method, request and start; the watch keeps it.

        `credentials` are those that the request carries (`redaction.credentials_in`). They count as secrets.
        """
        credentials = list(credentials)
        with self._lock:
            self.redactor.learn(credentials)
            exchange.request = self._sharing_history(exchange.request)
            provider = provider_of(exchange.method, exchange.url) or "other"
            record = CallRecord(len(self._records) + 1, provider, route_of(exchange.method, exchange.url).api, "live")
            self._records.append(record)
            if self.is_replaying:
                if found := self._player.take(exchange.method, exchange.url, exchange.request):
                    return self._replay(exchange, record, *found)
                record.message = self._miss_message(exchange)
                if not self._live_keys or self._live_keys.isdisjoint(credentials):
                    return self._stop(exchange, record, "attest_replay_miss", "a model call was not in the fixture")
            if self._allowance and (refusal := self._allowance.reserve(exchange)):
                record.message = refusal
                return self._stop(exchange, record, "attest_refused", refusal)
            exchange.status = 0
            self._exchanges.append(exchange)
            self._live.append(exchange)
        return Forward(exchange)

    def after(self, call: Forward) -> None:
        """Notes the end of a live call. Status 0 means that no response came, and `truncated` that it broke off."""
        exchange = call.exchange
        # An SDK hangs up once it has a stream's last event, which can be before the server does.
        if exchange.truncated and is_stream(exchange.response):
            with suppress(TranscriptError, KeyError):
                api = route_of(exchange.method, exchange.url).api
                exchange.truncated = not assemble(api, exchange.response).finished
        if self._allowance:
            with self._lock:
                self._allowance.settle(exchange)

    def add_spans(self, spans: Iterable[Span]) -> None:
        with self._lock:
            self._spans += spans

    def note_problem(self, cause: str) -> None:
        """Something of the run was not seen, so its trace is incomplete and it gives no fixture."""
        with self._lock:
            self._problems.append(cause)

    def has_room_for(self, size: int) -> bool:
        """Counts bytes of traffic against the limit of one watch. Going past it is noted as a problem."""
        with self._lock:
            self._bytes += size
            if self._bytes > MAX_FIXTURE_BYTES:
                self.note_problem(f"the traffic is over the limit of {MAX_FIXTURE_BYTES // MIB} MiB")
            return self._bytes <= MAX_FIXTURE_BYTES

    def trace(self, agent_id: str | None = None, error_pattern: str | None = None) -> Trace:
        """The run so far, not redacted. A replayed call has the duration and cost that were recorded."""
        with self._lock:
            return self._trace(self._exchanges, conversions_of(self._spans), agent_id, error_pattern)

    def summary(self) -> Summary:
        with self._lock:
            counts = Counter(record.outcome for record in self._records)
            costs = [cost_of(exchange) for exchange in self._live if 200 <= exchange.status < 300]
            return Summary(
                self.name,
                "strict" if self._live_keys is None else "auto",
                counts["replayed"],
                counts["live"],
                counts["miss"],
                len(self._player.unused),
                float(sum(cost or 0 for cost in costs)),
                costs.count(None),
                list(self._records),
            )

    def failure(self) -> str | None:
        """Why the run fails whatever its checks say: a miss, or a recording that was not used."""
        with self._lock:
            if stopped := next((each for each in self._records if each.outcome == "miss"), None):
                return stopped.message
            # In auto mode a live call stands in for the recording that it missed.
            if self._allow_unused or len(self._player.unused) <= len(self._live):
                return None
            unused, total = list(self._player.unused), len(self._player.recordings)
            return (
                f"replay incomplete: the agent never asked for {len(unused)} of the {total} recorded model calls "
                f"(exchange {listing(unused)}), so it does less than it did; {self._remedy}"
            )

    def new_fixture(
        self, source: Source | None = None, *, expect_fail: bool = False, agent_id: str | None = None, world: Any = None
    ) -> Fixture | None:
        """The fixture to store, or None if what is stored should stay as it is.

        Call it only for a run that went to its end. `world` is the final snapshot of its world, if it had one.
        Raises UnusableRecording if this run cannot be kept.
        """
        with self._lock:
            if not self.is_recording:
                return None
            old = self._fixture
            self.redactor.catch_up()
            (exchanges, stored), conversions = redacted(self._recordable(), self.redactor), conversions_of(self._spans)
            source = replace(source or Source("in_process", True), replay_capable=bool(exchanges))
            trace = self._trace(exchanges, conversions, agent_id, None)
            findings = _findings(conversions)
            new = make_fixture(self.name, source, stored, trace, self.redactor, findings, expect_fail, world)
            if old and world is None:  # a snapshot is evidence about its own run, so it stays only if that does
                old = replace(old, world=None, source=replace(old.source, world=None))
            return None if old and is_same_run(old, new) else new

    def _replay(self, exchange: Exchange, record: CallRecord, position: int, body: Any) -> Reply:
        recording = self._player.recordings[position]
        body, is_whole = self.redactor.restored(body, exchange.request)
        self._has_withheld |= not is_whole
        record.outcome, record.exchange = "replayed", recording.index
        exchange.response, exchange.cost_usd = body, recording.cost_usd
        exchange.status, exchange.content_type = recording.response.status, recording.response.content_type
        exchange.ended_ms = exchange.started_ms
        if recording.started_ms is None or recording.ended_ms is None:
            exchange.started_ms = exchange.ended_ms = None  # a replay's own speed is no evidence of the model's
        else:
            if self._clock_offset is None:
                self._clock_offset = round(exchange.started_ms or 1) - recording.started_ms
            exchange.started_ms = recording.started_ms + self._clock_offset
            exchange.ended_ms = recording.ended_ms + self._clock_offset
        self._exchanges.append(exchange)
        return Reply("replayed", exchange.status, exchange.content_type, body)

    def _miss_message(self, exchange: Exchange) -> str:
        if self._fixture is None:
            return f"replay miss: there is no fixture named {self.name}; {self._remedy}"
        sent = self._player.shaper.shape(exchange.method, exchange.url, exchange.request)
        what, diff = explain_miss(self._player, sent)
        return "\n".join([f"replay miss: {what}; {self._remedy}", *diff])

    def _stop(self, exchange: Exchange, record: CallRecord, kind: str, problem: str) -> Reply:
        """With a status that no SDK retries. The request stays in the trace, since it holds the tools' results."""
        error = {"type": kind, "message": record.message}
        body = {"error": error} | ({"type": "error"} if record.provider == "anthropic" else {})
        record.outcome, exchange.status, exchange.response, exchange.started_ms = "miss", 422, body, None
        self._exchanges.append(exchange)
        self.note_problem(problem)
        return Reply("miss", 422, "application/json", body)

    def _sharing_history(self, request: Any) -> Any:
        """A message that was sent before becomes that same object, so it is held and matched only once."""
        if not isinstance(request, dict):
            return request
        return {
            name: [*map(self._items.setdefault, map(encode, member), member)] if isinstance(member, list) else member
            for name, member in request.items()
        }

    def _trace(
        self, exchanges: list[Exchange], conversions: list[Conversion], agent_id: str | None, error_pattern: str | None
    ) -> Trace:
        others = [each.trace for each in conversions if each.trace]
        if others and not exchanges:
            trace = others.pop(0)
            trace.agent_id = agent_id or trace.agent_id
            problems = [f"the spans form {len(conversions)} traces, and only the first was read"] * bool(others)
        else:
            trace, problems = trace_of(_in_recorded_order(exchanges), self.name, agent_id, error_pattern), []
            if others:
                add_spans(trace, others, with_times=not self.is_replaying)
        problems += ["some spans could not be read as a trace" for each in conversions if each.trace is None]
        for cause in self._problems + problems:
            mark_incomplete(trace, Gap(cause, "Correct that, and run the agent again."))
        if self._has_withheld:
            mark_incomplete(trace, _SECRET_WITHHELD)
        return trace

    def _recordable(self) -> list[Exchange]:
        """A call that got no whole response is left out if the agent tried it again."""
        if self._problems:
            raise UnusableRecording(self._problems[0])
        if len(self._exchanges) > MAX_EXCHANGES:
            raise UnusableRecording(f"the agent made over {MAX_EXCHANGES} model calls")
        if not (self._exchanges or self._spans):
            raise UnusableRecording("no model call and no span was seen")
        broken = [*map(_broke_off, self._exchanges)]
        whole = [each for each, is_broken in zip(self._exchanges, broken, strict=True) if not is_broken]
        for number, (exchange, is_broken) in enumerate(zip(self._exchanges, broken, strict=True), 1):
            if is_broken and not any((each.url, each.request) == (exchange.url, exchange.request) for each in whole):
                raise UnusableRecording(f"model call {number} did not finish")
            if isinstance(exchange.response, str) and exchange.content_type.startswith(_BINARY_TYPES):
                raise UnusableRecording(f"the response to model call {number} is not text")
        if whole and all(each.status >= 400 for each in whole):
            raise UnusableRecording(f"every model call failed, the last with HTTP {whole[-1].status}")
        return whole


def _broke_off(exchange: Exchange) -> bool:
    """HTTP cannot always tell: a proxy may end a response properly although the model behind it has gone."""
    if exchange.truncated or not exchange.status:
        return True
    api, body = route_of(exchange.method, exchange.url).api, exchange.response
    if exchange.status >= 300 or api not in REQUEST_READERS or not isinstance(body, str):
        return False
    if not is_stream(body):
        return body.lstrip().startswith(("{", "[")) and parsed(body) is None
    with suppress(TranscriptError):
        whole = assemble(api, body)
        # The end of a stream with unknown events cannot be recognised.
        return not (whole.finished or whole.said_done or whole.error or whole.unknown)
    return False


def _in_recorded_order(exchanges: list[Exchange]) -> list[Exchange]:
    """Replies come at once in a replay, so calls that ran side by side arrive in another order than they started in.

    They get their recorded order back. Calls before and after them stay as they came, so that a changed order shows.
    """
    if any(each.started_ms is None for each in exchanges):
        return exchanges
    overlapping, last, last_end = [], 0, 0.0
    for position, each in sorted(enumerate(exchanges), key=lambda pair: pair[1].started_ms or 0):
        if (each.started_ms or 0) < last_end:
            overlapping += [last, position]
        if (each.ended_ms or 0) > last_end:
            last, last_end = position, each.ended_ms or 0
    start, end = min(overlapping, default=0), max(overlapping, default=-1) + 1
    return [*exchanges[:start], *sorted(exchanges[start:end], key=lambda each: each.started_ms or 0), *exchanges[end:]]


def _refuse_unplayable(fixture: Fixture) -> None:
    if not (fixture.exchanges or fixture.answers):
        raise UnusableRecording(f"fixture {fixture.name} holds a trace but no model call, so it cannot be replayed")
    for position, recording in enumerate(fixture.exchanges):
        if recording.response.truncated:
            raise UnusableRecording(f"fixture {fixture.name}: exchanges[{position}] is truncated; record it again")


def _findings(conversions: list[Conversion]) -> TraceCheck:
    issues = [issue for conversion in conversions for issue in conversion.issues]
    errors = sorted({issue.code for issue in issues if issue.severity == "error"})
    return TraceCheck(not errors, errors, sorted({issue.code for issue in issues if issue.severity == "warning"}))
