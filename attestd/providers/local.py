"""all-MiniLM-L6-v2 on this machine, through ONNX Runtime. It needs the `local` extra, and no key."""

import logging
import math
import os
import threading
import time
from pathlib import Path

import anyio
from anyio import to_thread

from attestd.providers.calls import ModelFailure
from attestd.wire.display import clip, printable

NAME = "all-MiniLM-L6-v2"
REPOSITORY = f"Xenova/{NAME}"
_FILES = ("onnx/model.onnx", "tokenizer.json")
# The model was trained on 256 tokens at a time, two of which mark the ends.
_WINDOW_TOKENS = 254
# After a failed download, the checks that follow get the same answer without waiting for their own.
_RELOAD_AFTER_S = 30.0


def find_files(folder: Path | None, *, download: bool = False) -> list[Path] | None:
    """The weights and the tokenizer, if they are on this machine."""
    if folder:
        places = [(folder / name, folder / Path(name).name) for name in _FILES]
        found = [next(filter(Path.is_file, candidates), None) for candidates in places]
        return None if None in found else list(filter(None, found))

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    cached = [try_to_load_from_cache(REPOSITORY, name) for name in _FILES]
    if all(isinstance(path, str) for path in cached):
        return [Path(str(path)) for path in cached]
    if not download:
        return None
    # Some clients never read the engine's stderr, so whatever fills it would stop the download.
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    return [Path(hf_hub_download(REPOSITORY, name)) for name in _FILES]


class _Encoder:
    """Every method blocks."""

    def __init__(self, weights: Path, vocabulary: Path) -> None:
        # Its official builds report to Microsoft from the moment that they are imported, unless this is set.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.truncation = tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._start, self._end = self._tokenizer.encode("").ids
        # The vocabulary has no emoji, so one gives the id of an unknown word.
        self._unknown = self._tokenizer.encode("\N{GRINNING FACE}", add_special_tokens=False).ids[0]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Threads that spin while they wait would take the cores from the tests.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def windows(self, text: str) -> list[list[int]]:
        """All the text's tokens, in as few windows as hold them, of about equal size."""
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        # All unknown words look alike to the model, so two unrelated texts of them would score 1.
        if not ids or ids.count(self._unknown) * 2 > len(ids):
            problem = f"{NAME} knows English only, and cannot read most of this text; use a served embedding model"
            raise ModelFailure("missing_evidence", problem)
        count = math.ceil(len(ids) / _WINDOW_TOKENS)
        return [
            [self._start, *ids[len(ids) * n // count : len(ids) * (n + 1) // count], self._end] for n in range(count)
        ]

    def embed(self, window: list[int]) -> list[float]:
        import numpy

        ids = numpy.array([window], dtype=numpy.int64)
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        vector: list[float] = states[0].mean(axis=0).tolist()
        return vector


class LocalModel:
    def __init__(self, folder: Path | None) -> None:
        self.source = str(folder.absolute()) if folder else REPOSITORY
        self._folder = folder
        self._encoder: _Encoder | None = None
        self._loading = threading.Lock()
        self._failure = ""
        self._failed_at = -math.inf
        # Each run already uses every core.
        self._threads = anyio.CapacityLimiter(2)

    @property
    def is_loaded(self) -> bool:
        return self._encoder is not None

    async def embed(self, text: str) -> list[tuple[list[float], int]]:
        """A vector and a weight for each window of the text. It can be cancelled between two windows."""
        # A download that is abandoned here goes on in its thread, for the next check.
        encoder = self._encoder or await to_thread.run_sync(self._load, abandon_on_cancel=True, limiter=self._threads)
        windows = await to_thread.run_sync(encoder.windows, text, limiter=self._threads)
        return [
            (await to_thread.run_sync(encoder.embed, window, limiter=self._threads), len(window)) for window in windows
        ]

    def _load(self) -> _Encoder:
        with self._loading:
            if self._encoder is None and time.monotonic() - self._failed_at > _RELOAD_AFTER_S:
                try:
                    if (files := find_files(self._folder, download=True)) is None:
                        raise ModelFailure("provider_not_configured", missing_files(self.source))
                    self._encoder = _Encoder(*files)
                except ModelFailure:
                    raise
                except Exception as error:  # tokenizers and onnxruntime raise nothing narrower
                    self._failed_at = time.monotonic()
                    self._failure = clip(printable(f"{type(error).__name__}: {error}"), 200)
            if self._encoder is None:
                raise ModelFailure(
                    "provider_unavailable",
                    f"{self.source} could not be fetched or loaded ({self._failure}); "
                    "put its model.onnx and tokenizer.json in a folder and set ATTEST_ONNX_MODEL_DIR",
                )
            return self._encoder


def missing_files(folder: str) -> str:
    return f"ATTEST_ONNX_MODEL_DIR ({folder}) must hold model.onnx and tokenizer.json"
