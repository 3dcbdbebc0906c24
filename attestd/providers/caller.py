"""The one path of every model call: cache, share, reserve, send, retry, settle.

A measurement is looked for in the cache, and then among the calls in flight. Only if it is in neither does this
caller make it, through `sending.Delivery`, while others who want the same one wait. A Caller's methods raise only
ModelFailure, and end by its deadline.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from typing import TypeVar

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import field, msgpack
from msgspec.structs import replace

from attestd.providers.allowance import NOT_STARTED, Allowance
from attestd.providers.calls import (
    MAX_PROMPT_BYTES,
    Call,
    ChatRequest,
    Completion,
    ModelFailure,
    OwnLimit,
    require_size,
)
from attestd.providers.chat import chat
from attestd.providers.endpoint import require_judge
from attestd.providers.hub import Flight, Route
from attestd.providers.sending import Delivery
from attestd.providers.tally import Tally
from attestd.providers.threads import in_thread
from attestd.store.model_cache import Kind, ModelCache
from attestd.wire.values import encode

T = TypeVar("T")


def cache_key(*parts: object) -> str:
    return sha256(encode(parts)).hexdigest()


class Caller(Allowance):
    """Makes calls for one owner, within one set of budgets and one deadline, and counts them in `tally`."""

    # What `recall` found.
    recalled: dict[str, bytes] = field(default_factory=dict)
    # The keys that this caller, or a part of it, has measured anew.
    measured: set[str] = field(default_factory=set)
    # If this is set, cache writes are its tasks, and the next call does not wait for them.
    saving: TaskGroup | None = None
    # The cache is neither read nor written.
    fresh: bool = False
    # A daemon that died may have made these calls already, so only the cache can answer.
    may_have_paid: bool = False

    def part(self, seconds: float, setting: str) -> "Caller":
        """A caller for a part of the work, with its own tally and at most `seconds` from now."""
        part = replace(self, tally=Tally(self.tally))
        if (deadline := anyio.current_time() + seconds) < self.deadline:
            part.deadline, part.deadline_setting = deadline, setting
            part.seconds, part.whole = seconds, self
        return part

    def judge_model(self, asked: str | None = None) -> str:
        return asked or self.settings.judge_name

    def judge_cache_key(self, model: str | None, *parts: object) -> str:
        endpoint = self.hub.judge.endpoint
        # Only if one is set, so that the keys of earlier entries stay as they are.
        if (options := (endpoint.structured, endpoint.effort)) != (None, None):
            parts += options
        return cache_key(endpoint.provider, endpoint.base_url, self.judge_model(model), *parts)

    async def ask(self, request: ChatRequest, read: Callable[[Completion], T], nonce: str = "") -> T:
        """A completion as `read` understands it, from the cache or from the same call in flight if it can be.

        `read` raises ModelFailure for a completion that is of no use, which is then not cached. A `nonce` is a
        random part of the prompt, which does not make it another question.
        """
        self._require_chat()
        question = await in_thread(lambda: sha256(encode(request).replace(nonce.encode(), b"")).hexdigest())
        key = self.judge_cache_key(request.model, question)

        async def measure() -> tuple[Completion, bool]:
            completion = await self.complete(request)
            await in_thread(lambda: read(completion))
            return completion, True

        answer = await self.remembered("judge", key, Completion, measure)
        return await in_thread(lambda: read(answer))

    async def complete(self, request: ChatRequest) -> Completion:
        """A new completion by the judge's provider."""
        self._require_chat()
        route, model = self.hub.judge, self.judge_model(request.model)
        thinking_tokens = self.settings.judge_thinking_tokens
        with self.in_time(NOT_STARTED):
            async with self.hub.prompt_builder:
                call = chat(route.endpoint, model, request, thinking_tokens)
        require_size("the prompt is", call.most.input, MAX_PROMPT_BYTES, "give the model less to read")
        return await self.send(route, call)

    async def send(self, route: Route, call: Call[T]) -> T:
        if self.may_have_paid:
            raise OwnLimit("provider_unavailable", "not sent again: the daemon was killed during this check; run again")
        return await Delivery(self, route, call).run()

    async def recall(self, kind: Kind, keys: Iterable[str]) -> None:
        """Looks many keys up at once, so that `remembered` answers for them without waiting."""
        self.recalled.update(await self._look_up(self._cache(kind), keys))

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
            queue = self.hub.judge.queue if kind == "judge" else None
            with self.in_time("the same call, made for another check, did not end", queue):
                await flight.ended.wait()
            if flight.failure:
                raise ModelFailure(flight.failure.reason, str(flight.failure))
            if flight.payload and (found := self._reuse(flight.payload, shape)) is not None:
                return found
            # Its caller was cancelled, or ran out of time or budget. One of those who waited takes over.

    async def _lead(self, kind: Kind, key: str, shape: type[T], measure: Callable[[], Awaitable[tuple[T, bool]]]) -> T:
        cache = self._cache(kind)
        flight = self.hub.flights[self.owner, key] = Flight()
        keep = False
        try:
            # Another session or process may have cached it since `recall` looked.
            payload = (await self._look_up(cache, [key])).get(key)
            if not payload or (value := self._reuse(payload, shape)) is None:
                self.tally.add(cache_misses=1)
                value, keep = await measure()
                keep = keep and not self.fresh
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

    async def _look_up(self, cache: ModelCache, keys: Iterable[str]) -> dict[str, bytes]:
        return {} if self.fresh else await self.use_store(lambda: cache.get(keys)) or {}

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

    def _require_chat(self) -> None:
        if self.settings.simulation:
            raise ModelFailure("simulation", "simulation mode calls no model; unset ATTEST_SIMULATION")
        require_judge(self.settings)
