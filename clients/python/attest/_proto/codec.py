"""JSON-RPC lines."""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder, Encoder

from attest._proto.record import Record
from attest._proto.types import ErrorData
from attest._values import to_json
from attest.exceptions import AttestError, ProtocolDesyncError

__tracebackhide__ = True

T = TypeVar("T")

_encode_lines = Encoder(decimal_format="number").encode_lines


class ProtocolError(Exception):
    """The engine refused a request. It goes on serving."""

    def __init__(self, code: int, error_message: str, data: ErrorData | None = None) -> None:
        super().__init__(code, error_message, data)
        self.code = code
        self.error_message = error_message
        self.data = data

    def __str__(self) -> str:
        detail = self.data.detail if self.data else ""
        return self.error_message if detail in self.error_message else f"{self.error_message}: {detail}"


# What starting an engine, or sending it a request, can raise.
ENGINE_ERRORS = (AttestError, ProtocolError, OSError, RuntimeError, ValueError)


class Refusal(Struct):
    code: int
    message: str
    data: ErrorData | None = None


class Reply(Struct, gc=False):
    id: int | float | str | None
    result: Raw = Raw(b"null")
    error: Refusal | None = None


decode_reply = Decoder(Reply).decode


def request_line(request_id: int, method: str, params: object) -> bytes:
    return _encode_lines([{"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}])


def encode_params(params: Mapping[str, Any]) -> dict[str, Raw]:
    """Each member on its own, so that an error's path starts with its name."""
    return {
        name: value
        if isinstance(value, Raw)
        else Raw(to_json(value.to_dict() if isinstance(value, Record) else value, name))
        for name, value in params.items()
    }


def decode_result(result: Raw, decoder: Decoder[T]) -> T:
    try:
        return decoder.decode(result)
    except ValidationError as error:
        raise ProtocolDesyncError(f"the engine's result is not what protocol v1 promises: {error}") from None
