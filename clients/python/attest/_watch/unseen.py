"""Ways to reach a model that cannot be copied. Such a call is a gap, and is stopped under a replay or a budget."""

from collections.abc import Callable
from typing import Any

from attest._watch.calls import note_unseen
from attest._watch.patching import Hook
from attestd.traffic.model_calls import GRPC_METHOD, is_model_socket, is_provider_host, is_surely_model_call
from attestd.wire.trace import Gap

_OVER_HTTP = "Have the SDK use HTTP, or record this run with an adapter or with spans."
_WEBSOCKET = Gap("a model was called over a WebSocket", _OVER_HTTP)
_GRPC = Gap("a model was called over gRPC", _OVER_HTTP)
_LOW_LEVEL = Gap(
    "a model was called through botocore, urllib3 or urllib",
    "Use a client built on httpx, aiohttp or requests, or record this run with an adapter or with spans.",
)


def _stop_or_note(gap: Gap) -> None:
    if error := note_unseen(gap):
        raise error


def note_websocket(host: str, path: str) -> None:
    if is_model_socket(host, path):
        _stop_or_note(_WEBSOCKET)


def _handshake(connect: Callable[..., Any], protocol: object) -> Any:
    request = connect(protocol)
    note_websocket(request.headers["Host"].partition(":")[0], request.path)
    return request


def _put_request(put: Callable[..., None], connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
    if is_surely_model_call(method, url) or (method == "POST" and is_provider_host(connection.host)):
        _stop_or_note(_LOW_LEVEL)
    put(connection, method, url, *args, **kwargs)


def _call_method(call: Callable[..., Any], method: object, /, *args: Any, **kwargs: Any) -> Any:
    # gRPC has no public way to see the calls of a channel that exists already.
    if GRPC_METHOD.search(str(getattr(method, "_method", ""))):
        _stop_or_note(_GRPC)
    return call(method, *args, **kwargs)


_GRPC_KINDS = ("UnaryUnary", "UnaryStream", "StreamStream")
HOOKS = [
    Hook("http.client", "HTTPConnection.putrequest", _put_request),
    Hook("websockets.client", "ClientProtocol.connect", _handshake),
    *(Hook("grpc._channel", f"_{kind}MultiCallable.__call__", _call_method) for kind in _GRPC_KINDS),
    *(Hook("grpc._channel", f"_UnaryUnaryMultiCallable.{name}", _call_method) for name in ("with_call", "future")),
    *(Hook("grpc.aio._channel", f"{kind}MultiCallable.__call__", _call_method) for kind in _GRPC_KINDS),
]
