"""The lines that a command exchanges with the shared daemon."""

from typing import Any

from msgspec import Raw, Struct, json


class Error(Struct):
    message: str
    data: dict[str, Any] = {}


class Reply(Struct):
    result: Raw = Raw(b"null")
    error: Error | None = None


def request_line(method: str, params: object) -> bytes:
    return json.encode({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + b"\n"
