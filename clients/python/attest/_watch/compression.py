"""Undoes a response's Content-Encoding, for a library that hands its body on as it came."""

from contextlib import suppress
from importlib import import_module


def decompressed(library: str, encoding: str, content: bytes) -> bytes:
    """`library` is httpx or httpx2. Each can decode whatever it asks for."""
    httpx, pieces = import_module(library), []
    with suppress(httpx.DecodingError):  # a stream that broke off keeps its beginning
        for piece in httpx.Response(200, headers={"content-encoding": encoding}, content=iter([content])).iter_bytes():
            pieces.append(piece)
    return b"".join(pieces)
