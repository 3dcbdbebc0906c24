"""Refusals: the JSON-RPC errors of protocol v1."""

from typing import ClassVar


class Refusal(Exception):
    """A request that gets an error reply. The session serves on afterwards."""

    code: ClassVar[int]
    error_type: ClassVar[str]

    def __init__(self, message: str, detail: str = "", *, retryable: bool = False) -> None:
        super().__init__(f"{message}: {detail}" if detail else message)
        self.message = message
        self.detail = detail or message
        self.retryable = retryable

    @property
    def data(self) -> dict[str, object]:
        return {"error_type": self.error_type, "retryable": self.retryable, "detail": self.detail}


class ParseError(Refusal):
    code, error_type = -32700, "PARSE_ERROR"


class InvalidRequest(Refusal):
    code, error_type = -32600, "INVALID_REQUEST"


class RequestTooLarge(Refusal):
    code, error_type = -32600, "REQUEST_TOO_LARGE"


class MethodNotFound(Refusal):
    code, error_type = -32601, "METHOD_NOT_FOUND"


class InvalidTrace(Refusal):
    code, error_type = 1001, "INVALID_TRACE"


class InvalidParams(Refusal):
    """Anything wrong in a request's params other than its trace."""

    code, error_type = 1002, "ASSERTION_ERROR"


class EngineFault(Refusal):
    """The request was sound, but the engine could not serve it."""

    code, error_type = 3001, "ENGINE_ERROR"


class SessionError(Refusal):
    code, error_type = 3003, "SESSION_ERROR"
