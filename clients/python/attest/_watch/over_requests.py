"""requests, which Google's SDK uses for Vertex AI."""

import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from attest._watch.calls import Call, admitted, intercept, should_intercept
from attest._watch.context import unwatched
from attest._watch.patching import Hook


class _CopyingBody:
    """Stands in for urllib3's response. requests reads it with `stream`, which also decompresses."""

    def __init__(self, raw: Any, call: Call) -> None:
        self._raw, self._call = raw, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        for chunk in self._raw.stream(*args, **kwargs):
            self._call.add(chunk)
            yield chunk
        self._call.end(True)

    def read(self, *args: Any, **kwargs: Any) -> Any:
        self._call.add(chunk := self._raw.read(*args, **kwargs))
        if self._raw.isclosed():
            self._call.end(True)
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        for line in self._raw:
            self._call.add(line)
            yield line
        self._call.end(True)

    def close(self) -> None:
        self._call.end(False)
        self._raw.close()


def _send(send: Callable[..., Any], adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    # A body that is read as it is sent cannot be copied. `unseen` notes that request.
    if not (isinstance(body, bytes) and should_intercept(request.method, request.url)):
        return send(adapter, request, *args, **kwargs)
    call = admitted(intercept(request.method, request.url, request.headers, body))
    if call is None:
        with unwatched():
            return send(adapter, request, *args, **kwargs)
    if not isinstance(call, Call):
        content = io.BytesIO(call.content)
        raw = sys.modules["urllib3"].HTTPResponse(content, call.headers, call.status, preload_content=False)
        return adapter.build_response(request, raw)
    with call.sending():
        response = send(adapter, request, *args, **kwargs)
    call.respond(response.status_code, response.headers.get("content-type", ""))
    response.raw = _CopyingBody(response.raw, call)
    return response


HOOKS = [Hook("requests.adapters", "HTTPAdapter.send", _send)]
