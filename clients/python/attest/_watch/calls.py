"""One model call on its way, whichever library carries it."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from msgspec.structs import fields, replace

from attest._engine.threads import in_thread
from attest._watch.context import OPEN, is_exempt, owner, unwatched
from attest._watch.state import WatchState
from attest.exceptions import AttestError, BudgetExceededError, ReplayError, ReplayMissError
from attestd.traffic.model_calls import TELEMETRY_PATH, is_at_provider, is_model_call, may_be_model_call
from attestd.traffic.redaction import credentials_in
from attestd.traffic.watch import Forward, Reply, body_of
from attestd.wire.exchange import Exchange
from attestd.wire.listener_url import PLACEHOLDER_KEY
from attestd.wire.trace import Gap

LOST_CONTEXT = Gap(
    "a model was called from a thread or task that is not known to belong to this watch",
    "Start that thread inside the watch, or run its work with contextvars.copy_context().run.",
)
FORKED = Gap(
    "a model was called from a forked process",
    "Build its SDK client in that process with no base URL of its own, or use a thread.",
)
_STILL_OPEN = Gap("a model call had not ended when the watch did", "Wait for the agent inside the watch.")
_OUTCOME = [field.name for field in fields(Exchange) if field.name not in ("url", "method", "request")]
# Collects the requests that reach a transport of ours, for a layer above that wants to know.
seen_calls: ContextVar[list[str] | None] = ContextVar("attest_seen_calls", default=None)


def refusal(message: str) -> Reply:
    """With a status that no SDK retries."""
    return Reply("refused", 422, "application/json", {"error": {"type": "attest_refused", "message": message}})


def should_intercept(method: str, url: str) -> bool:
    """A trace upload is no model call, but must not go out with a placeholder for its key."""
    return may_be_model_call(method, url) or TELEMETRY_PATH in url


def note_unseen(gap: Gap) -> AttestError | None:
    """For a model call that cannot be copied. Returns the error if it must not go out."""
    if is_exempt(found := owner()):
        return None
    return note_unseen_in([found] if isinstance(found, WatchState) else list(OPEN), gap)


def note_unseen_in(states: list[WatchState], gap: Gap) -> AttestError | None:
    errors = []
    for state in states:
        if state.pid != os.getpid():
            state.fork_called[0] = 1
        errors.append(state.note_unseen(gap))
    return next(filter(None, errors), None)


class Call:
    """Give the agent `reply` if there is one. Otherwise send the request, and tell this object what comes back."""

    def __init__(self, state: WatchState, exchange: Exchange, credentials: list[str]) -> None:
        self.reply: Reply | None = None
        self._state = state
        self._exchange = exchange
        self._credentials = credentials
        self._copies: list[tuple[WatchState, Forward]] = []
        self._reservation: dict[str, Any] | None = None
        self._chunks: list[bytes] = []
        self._heard_ms: float | None = None
        self._decode: Callable[[bytes], bytes] = bytes
        self._lock = threading.Lock()
        self._has_ended = False

    @property
    def may_block(self) -> bool:
        return self._state.budget is not None and self._state.replayer is None

    def admit(self) -> "Call":
        state, exchange = self._state, self._exchange
        if replayer := state.replayer:
            reply = replayer.watch.before(exchange, self._credentials)
            assert isinstance(reply, Reply)
            self.reply = reply
            if reply.outcome == "miss":
                replayer.stop(ReplayMissError(replayer.watch.failure()))
        elif PLACEHOLDER_KEY in self._credentials and is_at_provider(exchange.url):
            self._refuse(ReplayError("a live model call needs a key, and this client was built without one"))
        elif state.budget:
            try:
                self._reservation = state.budget.reserve(exchange)
            except BudgetExceededError as error:
                self._refuse(error)
        for each in state.chain:
            if each.is_open and each is not replayer:
                copy = each.watch.before(replace(exchange), self._credentials)
                assert isinstance(copy, Forward)
                self._copies.append((each, copy))
        if self.reply:
            self._share()
        else:
            state.open_calls.add(self._note_so_far)
        return self

    @contextmanager
    def sending(self) -> Iterator[None]:
        try:
            with unwatched():
                yield
        except BaseException:
            self.end(False)
            raise

    def respond(self, status: int, content_type: str, decode: Callable[[bytes], bytes] = bytes) -> None:
        """`decode` undoes the compression of what `add` is given."""
        self._exchange.status, self._exchange.content_type, self._decode = status, content_type, decode

    def add(self, chunk: bytes) -> None:
        if not self._has_ended:
            self._chunks.append(chunk)
            self._heard_ms = _now_ms()

    def end(self, is_whole: bool | None) -> None:
        """Only the first call counts. None: the listener has filled in the exchange."""
        with self._lock:
            if self._has_ended:
                return
            self._has_ended = True
            if is_whole is not None:
                self._read(is_whole)
            self._share()
            self._chunks = []
            if self._reservation and self._state.budget:
                self._state.budget.end(self._reservation, self._exchange)
            self._state.open_calls.discard(self._note_so_far)

    def _note_so_far(self, is_last: bool) -> None:
        if not is_last:
            with self._lock:
                if not self._has_ended:
                    self._read(False)
                    self._share()
            return
        self.end(False)
        for state, copy in self._copies:
            if copy.exchange.truncated or not copy.exchange.status:
                state.gaps[_STILL_OPEN] = None

    def _read(self, is_whole: bool) -> None:
        exchange = self._exchange
        exchange.response, exchange.ended_ms = (
            body_of(self._decode(b"".join(self._chunks))),
            self._heard_ms or _now_ms(),
        )
        exchange.truncated = bool(exchange.status) and not is_whole

    def _share(self) -> None:
        for state, copy in self._copies:
            for name in _OUTCOME:
                setattr(copy.exchange, name, getattr(self._exchange, name))
            state.watch.after(copy)

    def _refuse(self, error: AttestError) -> None:
        self.reply = refusal(str(error))
        self._exchange.status, self._exchange.response = self.reply.status, self.reply.body
        self._state.stop(error)
        for state in self._state.chain:
            state.gaps[Gap("the agent was stopped before a model call", str(error))] = None


def intercept(method: str, url: str, headers: Mapping[str, str], content: bytes) -> Call | Reply | None:
    """A call to admit, a reply in place of one that must not go out, or None for a request to leave alone."""
    if (seen := seen_calls.get()) is not None:
        seen.append(url)
    credentials = credentials_in(headers, url)
    if TELEMETRY_PATH in url:
        return refusal("not sent: there is no key") if PLACEHOLDER_KEY in credentials else None
    found, body = owner(), body_of(content)
    if is_exempt(found) or not is_model_call(method, url, body, headers.get("user-agent", "")):
        return None
    if isinstance(found, WatchState) and found.pid == os.getpid():
        return Call(found, Exchange(url, body, status=0, method=method, started_ms=_now_ms()), credentials)
    if isinstance(found, WatchState) and url.startswith(tuple(found.listener_urls)):
        return None  # a forked child's call, which the listener will see
    error = note_unseen(FORKED if isinstance(found, WatchState) else LOST_CONTEXT)
    return refusal(str(error)) if error else None


def admitted(found: Call | Reply | None) -> Call | Reply | None:
    """A Call only if it is to be sent."""
    return (found.admit().reply or found) if isinstance(found, Call) else found


async def admitted_async(found: Call | Reply | None) -> Call | Reply | None:
    return await in_thread(admitted, found) if isinstance(found, Call) and found.may_block else admitted(found)


def _now_ms() -> float:
    return round(time.time() * 1000, 3)
