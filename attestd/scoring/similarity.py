"""Layer 5: the cosine between the vectors of the target and of a reference text."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from operator import mul

from attestd.extras import install_extra
from attestd.providers import local
from attestd.providers.caller import Caller, cache_key
from attestd.providers.calls import FRAMING_TOKENS, ModelFailure, require_size
from attestd.providers.endpoint import require_access
from attestd.providers.threads import in_thread
from attestd.scoring.measures import Measurement, Text, together
from attestd.settings import Settings, has_local_extra
from attestd.store.database import chunks
from attestd.store.model_cache import Kind
from attestd.wire.display import clip

DEFAULT_MODEL = "text-embedding-3-small"
# Some 40,000 words. The mean of more windows than this says next to nothing about any of them.
MAX_TEXT_BYTES = 256 * 1024

_OPENAI_WINDOW = 8191
# llama.cpp's default, and the window of most small open models.
_SMALL_WINDOW = 512
# Keeps a request under OpenAI's 300,000 tokens, and its reply under the size that is read.
_PIECES_PER_CALL = 32
# Vectors are kept as 32-bit floats, so further digits are noise that could keep equal texts below 1.
_DIGITS = 6

Weighted = Sequence[tuple[Sequence[float], int]]


def choose_model(settings: Settings, asked: str | None) -> str | None:
    """The name of a served model, or None for the local one."""
    source, name = settings.embedding_source, asked or settings.embedding_model
    is_local = name is not None and name.rpartition("/")[2].lower() == local.NAME.lower()
    if is_local and settings.embedding_provider == "auto" and not settings.embedding_base_url:
        source = "onnx" if has_local_extra() else None
    if source == "openai":
        require_access(settings.embedding_access)
        return name or DEFAULT_MODEL
    if source == "onnx" and (is_local or not name):
        return None
    served = "set OPENAI_API_KEY or ATTEST_EMBEDDING_BASE_URL"
    if settings.embedding_provider == "none":
        problem = "embeddings are switched off; unset ATTEST_EMBEDDING_PROVIDER"
    elif source == "onnx":
        unset = ", and unset ATTEST_EMBEDDING_PROVIDER" if settings.embedding_provider == "onnx" else ""
        problem = f"only {local.NAME} runs locally; to use {clip(name or '', 100)!r}, {served}{unset}"
    elif settings.embedding_provider == "openai":
        problem = f"no embedding provider is configured; {served}"
    elif settings.embedding_provider == "onnx" or is_local:
        problem = f"the local embedding model needs ONNX Runtime; {install_extra('local')}"
    else:
        problem = f"no embedding provider is configured; {served}, or {install_extra('local')}"
    raise ModelFailure("provider_not_configured", problem)


class Similarity:
    kind: Kind = "embedding"

    def __init__(self, caller: Caller, model: str | None, target: Text, reference: Text) -> None:
        """`model` comes from `choose_model`. Raises ModelFailure."""
        for name, text in ("target", target), ("reference", reference):
            require_size(f"the {name} is", text.size, MAX_TEXT_BYTES, "compare a smaller part")
        self._model = model
        self._texts = (target.text, reference.text)
        if model is None:
            origin: tuple[object, ...] = ("local", caller.hub.local_model.source)
        else:
            is_openai = model.rpartition("/")[2].startswith(("text-embedding-3", "text-embedding-ada"))
            self._window = caller.settings.embedding_window or (_OPENAI_WINDOW if is_openai else _SMALL_WINDOW)
            origin = (caller.hub.embedding.endpoint.base_url, model, self._window)
        self.keys = tuple(cache_key(*origin, text.digest) for text in (target, reference))

    async def take(self, caller: Caller) -> Measurement:
        for name, text in zip(("target", "reference"), self._texts, strict=True):
            if not text.strip():
                return Measurement(0.0, f"the {name} is blank, so it is similar to nothing")
        jobs = [
            partial(caller.remembered, "embedding", key, bytes, partial(self._embed, caller, text))
            for key, text in zip(self.keys, self._texts, strict=True)
        ]
        vectors = []
        for outcome in await together(jobs):
            if isinstance(outcome, ModelFailure):
                raise outcome
            vectors.append(struct.unpack(f"<{len(outcome) // 4}f", outcome))
        return self._compare(*vectors)

    def _compare(self, first: Sequence[float], second: Sequence[float]) -> Measurement:
        model = clip(self._model or local.NAME, 100)
        if len(first) != len(second):
            problem = f"{model} gave vectors of {len(first)} and {len(second)} numbers; run `attestd cache clear`"
            return Measurement(0.0, problem, broken=True)
        if not (any(first) and any(second)):
            return Measurement(0.0, f"{model} gave a zero vector, which has no direction to compare", broken=True)
        score = min(max(round(sum(map(mul, first, second)), _DIGITS), 0.0), 1.0)
        return Measurement(score, f"cosine similarity to the reference is {score:g}, by {model}")

    async def _embed(self, caller: Caller, text: str) -> tuple[bytes, bool]:
        weighted = await (self._served(caller, self._model, text) if self._model else _local(caller, text))
        vector = await in_thread(lambda: _mean_direction(weighted))
        return struct.pack(f"<{len(vector)}f", *vector), any(vector)

    async def _served(self, caller: Caller, model: str, text: str) -> Weighted:
        from attestd.providers.openai import embeddings

        route, weighted = caller.hub.embedding, []
        # A token is at least a byte, so no server can find a piece too long, and cut it.
        for some in chunks(pieces(text, self._window - FRAMING_TOKENS), _PIECES_PER_CALL):
            vectors = await caller.send(route, embeddings(route.endpoint, model, some))
            weighted += list(zip(vectors, map(len, some), strict=True))
        return weighted


async def _local(caller: Caller, text: str) -> Weighted:
    model = caller.hub.local_model
    with caller.in_time(f"{local.NAME} did not {'finish' if model.is_loaded else 'download and load'}"):
        return await model.embed(text)


def pieces(text: str, most_bytes: int) -> Iterator[str]:
    """All of the text in pieces of at most `most_bytes`, cut between words where there are any. None is blank."""
    data, start = text.encode(), 0
    while start < len(data):
        end = start + most_bytes
        if end < len(data):
            gap = max(data.rfind(space, start + most_bytes // 2, end) for space in (b" ", b"\n"))
            end = gap + 1 if gap > 0 else end
        piece = data[start:end].decode(errors="ignore")  # drops only a character that the cut split
        start += len(piece.encode())
        if piece.strip():
            yield piece


def _mean_direction(weighted: Weighted) -> list[float]:
    """Zero if a piece has no direction or another size, since the rest would then stand for the whole text."""
    if not all(any(vector) and len(vector) == len(weighted[0][0]) for vector, _ in weighted):
        return [0.0] * len(weighted[0][0])
    scaled = [_resized(vector, weight) for vector, weight in weighted]
    return _resized([sum(column) for column in zip(*scaled, strict=True)], 1)


def _resized(vector: Sequence[float], length: float) -> list[float]:
    norm = math.hypot(*vector)
    return [value / norm * length for value in vector] if norm else list(vector)
