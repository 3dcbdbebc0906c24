"""Reads files as people save them, and writes them whole or not at all."""

import io
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from attestd.wire.limits import MIB


class FileProblem(Exception):
    """A file cannot be used. The message names the file and the cause."""


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            # In pieces, since `read(n)` sets n bytes aside however small the file is.
            data = b"".join(islice(iter(lambda: file.read(MIB), b""), limit and limit // MIB + 1))
    except OSError as error:
        raise FileProblem(f"{path}: cannot be read: {error.strerror}") from None
    if limit and len(data) > limit:
        size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // 1024} KiB"
        raise FileProblem(f"{path}: is over the limit of {size}")
    return data


def read_text(path: Path, limit: int | None = None) -> str:
    return text_of(read_bytes(path, limit), path)


def text_of(data: bytes, source: object) -> str:
    """Without a byte order mark, and with LF for every kind of line end."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise FileProblem(f"{source}: is not UTF-8 text; save it as UTF-8") from None


def remove_old(path: Path) -> None:
    """Call it before the work starts, so that a failure leaves no older file to be taken for the new one."""
    try:
        if path.is_file():  # not a device or a pipe
            path.resolve().unlink(missing_ok=True)
    except OSError as error:
        raise FileProblem(f"{path}: cannot be written: {error.strerror}") from None


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Processes take turns in this block, where the system can lock a folder. The folder is created."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                path.mkdir(parents=True, exist_ok=True)
                stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. Parent folders are created."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileProblem(f"{path}: cannot be written: {error.strerror}") from None


def checkout_root() -> Path:
    """The top of the git checkout that holds the working directory, or else that directory."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
