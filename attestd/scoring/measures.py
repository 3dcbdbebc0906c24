"""What judges and embedding models have in common: each turns a text into a score."""

from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256
from typing import Protocol, TypeVar

import anyio
from msgspec import Struct

from attestd.once import once
from attestd.providers.caller import Caller
from attestd.providers.calls import ModelFailure
from attestd.store.model_cache import Kind
from attestd.wire.rows import JudgeMetadata

T = TypeVar("T")


class Breach(Struct):
    """The rule of a policy that was broken, and the words of the step that broke it."""

    rule: str
    # Its index in the conversation. Two traces with one conversation share a measurement, and may differ in paths.
    step: int
    quote: str


class Measurement(Struct, omit_defaults=True):
    score: float
    explanation: str
    judge_metadata: JudgeMetadata | None = None
    # Nothing could be compared, which `soft` does not excuse.
    broken: bool = False
    breach: Breach | None = None


class Text:
    """A text that many checks of a batch may read, measured and hashed once."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.size = len(text) if text.isascii() else len(text.encode())

    @once
    def digest(self) -> str:
        return sha256(self.text.encode()).hexdigest()


class Measure(Protocol):
    kind: Kind
    # Its cache keys. Two measures with the same keys give the same measurement.
    keys: tuple[str, ...]

    async def take(self, caller: Caller) -> Measurement:
        """Raises ModelFailure."""


async def together(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T | ModelFailure]:
    """Runs jobs at once and gives what each came to, in order. A rejected key ends them all."""
    outcomes: dict[int, T | ModelFailure] = {}
    rejections: list[ModelFailure] = []

    async def run(index: int) -> None:
        try:
            outcomes[index] = await jobs[index]()
        except ModelFailure as failure:
            outcomes[index] = failure
            if failure.reason == "provider_auth":
                rejections.append(failure)
                group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for index in range(1, len(jobs)):
            group.start_soon(run, index)
        if jobs:
            await run(0)
    await anyio.lowlevel.checkpoint_if_cancelled()
    return [outcomes[index] if index in outcomes else rejections[0] for index in range(len(jobs))]
