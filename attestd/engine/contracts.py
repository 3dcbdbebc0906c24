"""ATTEST_CONTRACTS_DIR: a record of every assertion that the engine was asked to evaluate."""

import os
from contextlib import suppress
from pathlib import Path

from attestd.settings import SettingsError
from attestd.wire.errors import EngineFault


class ContractLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"contracts-{os.getpid()}-{os.urandom(4).hex()}.ndjson"
        self._whole_bytes = 0
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise SettingsError(f"ATTEST_CONTRACTS_DIR: {error.strerror}") from None

    def append(self, lines: bytes) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(lines)
                size = file.tell()
            self._whole_bytes = size
        except OSError as error:
            with suppress(OSError):
                os.truncate(self._path, self._whole_bytes)  # or the next line would be joined to half of this one
            raise EngineFault("the contracts file cannot be written", error.strerror or "") from None
