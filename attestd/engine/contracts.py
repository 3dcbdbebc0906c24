"""ATTEST_CONTRACTS_DIR: a record of every assertion that the engine was asked to evaluate."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from attestd.settings import SettingsError
from attestd.wire.display import clip
from attestd.wire.errors import EngineFault
from attestd.wire.messages import BatchParams
from attestd.wire.repair import repair
from attestd.wire.rows import LAYERS

_MOST_CONTEXT_BYTES = 4096


class ContractLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"contracts-{os.getpid()}-{os.urandom(4).hex()}.ndjson"
        self._whole_bytes = 0
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise SettingsError(f"ATTEST_CONTRACTS_DIR: {error.strerror}") from None

    def append(self, batch: BatchParams) -> None:
        # Each line repeats the context, so its size is bounded.
        given = msgspec.to_builtins(batch.context) or {}
        context = {
            key: clip(value, _MOST_CONTEXT_BYTES) if type(value) is str else value for key, value in given.items()
        }
        contracts: list[dict[str, object]] = [
            {**context, "assertion": {"assertion_id": item.assertion_id, "type": item.type, "spec": item.spec or {}}}
            for item in batch.assertions or ()
            if item.type in LAYERS
        ]
        try:
            with self._path.open("ab") as file:
                file.write(repair(msgspec.json.Encoder().encode_lines(contracts)))
                size = file.tell()
            self._whole_bytes = size
        except OSError as error:
            with suppress(OSError):
                os.truncate(self._path, self._whole_bytes)  # or the next line would be joined to half of this one
            raise EngineFault("the contracts file cannot be written", error.strerror or "") from None
