"""The one path of every model call: cache, share, reserve, send, retry, settle.

`engine.model_layers.model_caller` makes a Caller. Its methods raise only ModelFailure, and end by its deadline.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import TypeVar

import anyio
import msgspec
from anyio import to_thread
from anyio.abc import TaskGroup
from msgspec import Struct, msgpack
from msgspec.structs import replace

from attestd.providers.budget import Account, Reservation
from attestd.providers.calls import (
    MAX_PROMPT_BYTES,
    Call,
    ChatRequest,
    Completion,
    ModelFailure,
    OwnLimit,
    require_size,
)
from attestd.providers.hub import Flight, Hub, Route
from attestd.providers.offloading import off_loop
from attestd.providers.tally import Tally
from attestd.settings import DEFAULT_JUDGE_MODEL, VENDOR_KEYS, Settings
from attestd.store.database import StoreError
from attestd.store.ledger import Ledger
from attestd.store.model_cache import Kind, ModelCache
from attestd.wire.values import encode

T = TypeVar("T")

# How long to wait for a busy store before going on without it: at most, and at least, even past the deadline.
_STORE_PATIENCE_S = 3.0
_STORE_GRACE_S = 0.05
# A shorter key is a local server's placeholder, such as "ollama", and may be an ordinary word of an answer.
_SHORTEST_SECRET = 12
_NO_TURN = "not sent: the work before it did not end"


def cache_key(*parts: object) -> str:
    return sha256(encode(parts)).hexdigest()


def require_judge(settings: Settings) -> None:
    if not settings.has_judge:
        keys = " or ".join(VENDOR_KEYS[settings.judge_provider])
        raise ModelFailure(
            "provider_not_configured",
            f"no judge is configured; set {keys}, or ATTEST_JUDGE_BASE_URL for a local server",
        )


class Caller(Struct):
    """Makes calls for one owner, within one set of budgets and one deadline, and counts them in `tally`."""

    hub: Hub
    owner: str
    settings: Settings
    accounts: list[Account]
    tally: Tally
    # Bounds its open calls, and those of its parts.
    room: anyio.Semaphore
    # On anyio's clock, and the setting that would move it.
    deadline: float
    deadline_setting: str
    # What `recall` found.
    recalled: dict[str, bytes] = {}
    # The keys that this caller, or a part of it, has measured anew.
    measured: set[str] = set()
    # If this is set, cache writes are its tasks, and the next call does not wait for them.
    saving: TaskGroup | None = None

    def part(self, seconds: float, setting: str) -> "Caller":
        """A caller for a part of the work, with its own tally and at most `seconds` from now."""
        part = replace(self, tally=Tally(self.tally))
        if (deadline := anyio.current_time() + seconds) < self.deadline:
            part.deadline, part.deadline_setting = deadline, setting
        return part

    def judge_model(self, asked: str | None = None) -> str:
        return asked or self.settings.judge_model or DEFAULT_JUDGE_MODEL

    def judge_cache_key(self, model: str | None, *parts: object) -> str:
        endpoint = self.hub.judge.endpoint
        return cache_key(endpoint.provider, endpoint.base_url, self.judge_model(model), *parts)

    async def ask(self, request: ChatRequest, read: Callable[[Completion], T], nonce: str = "") -> T:
        """A completion as `read` understands it, from the cache or from the same call in flight if it can be.

        `read` raises ModelFailure for a completion that is of no use, which is then not cached. A `nonce` is a
        random part of the prompt, which does not make it another question.
        """
        self._require_chat()
        size = request.characters
        question = await off_loop(size, lambda: sha256(encode(request).replace(nonce.encode(), b"")).hexdigest())
        key = self.judge_cache_key(request.model, question)

        async def measure() -> tuple[Completion, bool]:
            completion = await self.complete(request)
            await off_loop(size, lambda: read(completion))
            return completion, True

        answer = await self.remembered("judge", key, Completion, measure)
        return await off_loop(size, lambda: read(answer))

    async def complete(self, request: ChatRequest) -> Completion:
        """A new completion by the judge's provider."""
        self._require_chat()
        route, model = self.hub.judge, self.judge_model(request.model)
        endpoint = route.endpoint
        thinking_tokens = self.settings.judge_thinking_tokens
        with self.in_time(_NO_TURN):
            call = await off_loop(
                request.characters, lambda: endpoint.adapter.chat(endpoint, model, request, thinking_tokens)
            )
        require_size("the prompt is", call.most.input, MAX_PROMPT_BYTES, "give the model less to read")
        completion = await self.send(route, call)
        if len(endpoint.secret) < _SHORTEST_SECRET:
            return completion
        return replace(completion, text=endpoint.redact(completion.text))

    async def send(self, route: Route, call: Call[T]) -> T:
        from attestd.providers.sending import Delivery

        return await Delivery(self, route, call).run()

    async def recall(self, kind: Kind, keys: Iterable[str]) -> None:
        """Looks many keys up at once, so that `remembered` answers for them without waiting."""
        self.recalled.update(await self.use_store(lambda: self._cache(kind).get(keys)) or {})

    async def remembered(
        self, kind: Kind, key: str, shape: type[T], measure: Callable[[], Awaitable[tuple[T, bool]]]
    ) -> T:
        """What `measure` gives, or gave before, or is giving another caller. It also says whether to cache that."""
        while True:
            if (payload := self.recalled.get(key)) and (found := self._reuse(payload, shape)) is not None:
                return found
            self._require_time()
            if (flight := self.hub.flights.get((self.owner, key))) is None:
                return await self._lead(kind, key, shape, measure)
            with self.in_time("the same call, made for another check, did not end"):
                await flight.ended.wait()
            if flight.failure:
                raise ModelFailure(flight.failure.reason, str(flight.failure))
            if flight.payload and (found := self._reuse(flight.payload, shape)) is not None:
                return found
            # Its caller was cancelled, or ran out of time or budget. One of those who waited takes over.

    async def use_store(self, work: Callable[[], T], *, writes: bool = False) -> T | None:
        """Runs `work` in a thread. None if the store fails or is too slow."""
        left = self.deadline - anyio.current_time()
        limiter = self.hub.store_writer if writes else None
        with anyio.move_on_after(max(min(left, _STORE_PATIENCE_S), _STORE_GRACE_S)):
            try:
                return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
            except StoreError as fault:
                self.hub.on_store_fault(fault)
        return None

    def new_reservation(self) -> Reservation:
        return Reservation(self.settings, self.accounts, Ledger(self.hub.store, self.owner), self.hub.store_writer)

    @contextmanager
    def in_time(self, problem: str) -> Iterator[None]:
        self._require_time()
        with anyio.CancelScope(deadline=self.deadline) as scope:
            yield
        if scope.cancelled_caught:
            raise self.timed_out(problem)

    def timed_out(self, problem: str) -> OwnLimit:
        return OwnLimit("provider_unavailable", f"{problem} in time; run again, or raise {self.deadline_setting}")

    async def _lead(self, kind: Kind, key: str, shape: type[T], measure: Callable[[], Awaitable[tuple[T, bool]]]) -> T:
        cache = self._cache(kind)
        flight = self.hub.flights[self.owner, key] = Flight()
        keep = False
        try:
            # Another session or process may have cached it since `recall` looked.
            payload = (await self.use_store(lambda: cache.get([key])) or {}).get(key)
            if not payload or (value := self._reuse(payload, shape)) is None:
                self.tally.add(cache_misses=1)
                value, keep = await measure()
                self.measured.add(key)
                payload = msgpack.encode(value)
            flight.payload = payload
        except ModelFailure as failure:
            flight.failure = None if isinstance(failure, OwnLimit) else failure
            raise
        finally:
            flight.ended.set()
            if not keep:
                del self.hub.flights[self.owner, key]
        if keep and self.saving:
            self.saving.start_soon(self._save, cache, key, payload)
        elif keep:
            await self._save(cache, key, payload)
        return value

    async def _save(self, cache: ModelCache, key: str, payload: bytes) -> None:
        """Until it is in the cache, a measurement is found among the flights."""
        try:
            with anyio.CancelScope(shield=True):  # it is paid for
                await self.use_store(lambda: cache.put(key, payload), writes=True)
        finally:
            del self.hub.flights[self.owner, key]

    def _reuse(self, payload: bytes, shape: type[T]) -> T | None:
        with suppress(msgspec.DecodeError):  # a damaged entry is a miss
            value = msgpack.decode(payload, type=shape)
            self.tally.add(cache_hits=1)
            return value
        return None

    def _cache(self, kind: Kind) -> ModelCache:
        return ModelCache(self.hub.store, self.settings, self.owner, kind)

    def _require_time(self) -> None:
        if anyio.current_time() >= self.deadline:
            raise self.timed_out(_NO_TURN)

    def _require_chat(self) -> None:
        if self.settings.simulation:
            raise ModelFailure("simulation", "simulation mode calls no model; unset ATTEST_SIMULATION")
        require_judge(self.settings)
