"""Plays a watch's requests in a worker.

What a request gives depends only on those before it, so any worker can answer, and a job may be repeated. A worker
keeps the watches that it played last, to go on from where it stopped.
"""

from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from attestd.bounded import BoundedMap
from attestd.files import FileProblem
from attestd.traffic.env_file import secrets_in_env_text
from attestd.traffic.fixture import decode_fixture, encode_fixture
from attestd.traffic.kept import KeptRun
from attestd.traffic.redaction import credentials_in, secrets_in
from attestd.traffic.watch import Forward, Reply, UnusableRecording, Watch, body_of
from attestd.wire.errors import InvalidParams, Refusal
from attestd.wire.exchange import Exchange
from attestd.wire.limits import MIB
from attestd.wire.messages import ReplayUse
from attestd.wire.requests import read_params
from attestd.wire.trace import Gap, Trace, mark_incomplete
from attestd.wire.values import encode

# By the size of their logs. A small one counts as more, for what it holds besides.
_KEPT_BYTES, _LEAST_BYTES = 128 * MIB, MIB


class Secrets(Struct, omit_defaults=True):
    environ: dict[str, str] = {}
    dotenv: str = ""


class StartParams(Struct, omit_defaults=True):
    trace_id: str
    mode: Literal["live", "record", "replay"] = "live"
    name: str | None = None
    secrets: Secrets | None = None
    rerecord: str | None = None
    fixture: str | None = None
    allow_unused: bool = False
    more: bool = False


class Started(Struct):
    answers: dict[str, Any]


class ReplayCallParams(Struct, omit_defaults=True):
    trace_id: str
    url: str
    method: str = "POST"
    request: str | None = None
    started_ms: float | None = None
    # Those that carry keys, which are then kept out of fixtures and messages.
    headers: dict[str, str] = {}


class ReplayedCall(Struct, omit_defaults=True):
    status: int
    headers: dict[str, str]
    body: str
    # The times that were recorded, for a watch around this one.
    started_ms: int | float | None = None
    ended_ms: int | float | None = None
    miss: str | None = None


class AddCallsParams(Struct, omit_defaults=True):
    trace_id: str
    exchanges: list[Exchange]
    headers: list[dict[str, str]] = []


class FinishWatchParams(Struct, omit_defaults=True):
    trace_id: str
    gaps: list[Gap] = []
    # The agent raised, or is still running: nothing is recorded, and unused recordings are no problem.
    unfinished: bool = False
    agent_id: str | None = None
    error_pattern: str | None = None
    answers: dict[str, Any] | None = None


class FinishedWatch(Struct, omit_defaults=True):
    trace: Trace | None = None
    problem: str | None = None
    replay: ReplayUse | None = None
    fixture: str | None = None


class _Player:
    def __init__(self) -> None:
        self.position = self.size = 0
        self._pieces: list[StartParams] = []
        self._calls: list[Exchange] = []
        self._kept: KeptRun | None = None

    def start_watch(self, sent: Raw) -> Started | None:
        self._pieces.append(params := read_params("start_watch", sent, StartParams))
        if params.more:
            return None
        text, params = "".join([piece.fixture or "" for piece in self._pieces]), self._pieces[0]
        self._pieces = []
        if params.mode == "live":
            self._watch = Watch(params.trace_id)
            return Started({})
        name, given = params.name or params.trace_id, params.secrets or Secrets()
        secrets = [*secrets_in(given.environ), *secrets_in_env_text(given.dotenv)]
        try:
            old = decode_fixture(text.encode(), name) if text else None
        except FileProblem:
            if params.mode == "replay":
                raise
            old = None
        mode: Literal["all", "none"] = "all" if params.mode == "record" else "none"
        self._kept = KeptRun(name, mode, old, secrets, params.allow_unused, params.rerecord)
        self._watch = self._kept.watch
        return Started(self._kept.answers)

    def replay_call(self, sent: Raw) -> ReplayedCall:
        params = read_params("replay_call", sent, ReplayCallParams)
        if not self._watch.is_replaying:
            raise InvalidParams("this watch is no replay")
        exchange = Exchange(params.url, _body(params.request), method=params.method, started_ms=params.started_ms or 1)
        reply = self._watch.before(exchange, credentials_in(params.headers, params.url))
        assert isinstance(reply, Reply)
        miss = self._watch.failure() if reply.outcome == "miss" else None
        times = exchange.started_ms, exchange.ended_ms
        return ReplayedCall(reply.status, reply.headers, reply.content.decode(), *times, miss)

    def add_calls(self, sent: Raw) -> None:
        try:
            if self._watch.is_replaying:
                raise InvalidParams("a replay has no live calls")
            params = read_params("add_calls", sent, AddCallsParams)
            self._calls += params.exchanges
            for headers in params.headers:
                self._watch.redactor.learn(credentials_in(headers))
        except Refusal as refusal:  # its request was answered before this was read
            self._watch.note_problem(f"add_calls was refused: {refusal}")

    def finish_watch(self, sent: Raw) -> FinishedWatch:
        params, kept = read_params("finish_watch", sent, FinishWatchParams), self._kept
        if params.answers is not None:
            fixture = kept and kept.with_answers(params.answers)
            return FinishedWatch(fixture=encode_fixture(fixture).decode() if fixture else None)
        calls, self._calls = sorted(self._calls, key=lambda call: call.started_ms or 0), []
        for call in calls:
            self._add(call)
        result = FinishedWatch(trace := self._watch.trace(params.agent_id, params.error_pattern))
        trace.trace_id = params.trace_id
        for gap in params.gaps:
            mark_incomplete(trace, gap)
        if kept:
            result.replay = kept.use()
            result.problem = result.replay.miss if params.unfinished else self._watch.failure()
            try:
                fixture = None if params.unfinished or result.problem else kept.finish(params.gaps, params.agent_id)
                result.fixture = encode_fixture(fixture).decode() if fixture else None
            except (UnusableRecording, FileProblem) as problem:
                result.problem = f"the run was not recorded: {problem}"
        return result

    def _add(self, call: Exchange) -> None:
        exchange = replace(call, request=_body(call.request), response=_body(call.response))
        forward = self._watch.before(exchange, credentials_in({}, call.url))
        assert isinstance(forward, Forward)
        exchange.status = call.status
        self._watch.after(forward)


def _body(sent: Any) -> Any:
    return body_of(sent.encode()) if isinstance(sent, str) else sent


_PLAYERS: BoundedMap[str, _Player] = BoundedMap(_KEPT_BYTES)


def play(key: str, start: int, entries: list[tuple[str, bytes]]) -> bytes | int:
    """`entries` is a log from `start` on. Gives the last one's result, or its refusal as a JSON string.

    A worker that lacks earlier entries gives the number of those that it has.
    """
    player = _PLAYERS.get(key)
    if player is None or player.position >= start + len(entries):
        player = _Player()
    if player.position < start:
        return player.position
    _PLAYERS.pop(key)  # if this job fails, the next starts afresh
    for method, sent in entries[player.position - start :]:
        try:
            result = getattr(player, method)(Raw(sent))
        except (Refusal, FileProblem, UnusableRecording, ValueError) as problem:
            result = str(problem)
        player.position, player.size = player.position + 1, player.size + len(sent)
    _PLAYERS.put(key, player, min(max(player.size, _LEAST_BYTES), _KEPT_BYTES))
    return encode(result)


def forget(key: str) -> None:
    _PLAYERS.pop(key)
