"""One endpoint's pooled connections."""

import ssl
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx
import msgspec
from pydantic import ValidationError

from attestd import __version__
from attestd.providers.calls import MAX_REPLY_BYTES, Call, ModelFailure, Tokens, Transient
from attestd.providers.endpoint import Endpoint
from attestd.providers.errors import find_failure
from attestd.providers.threads import in_thread
from attestd.wire.display import clip, key_path
from attestd.wire.limits import MIB
from attestd.wire.repair import decode_leniently
from attestd.wire.values import FLOATS, encode

T = TypeVar("T")

# A burst must not leave a daemon with all its sockets open.
_MAX_IDLE = 256
# Reading has no limit of its own: the caller's deadline ends it.
_TIMEOUT = httpx.Timeout(None, connect=5.0)
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=30.0)
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": f"attestd/{__version__}"}


class Connections:
    """One httpx client for each open request, because one client's pool takes time quadratic in its connections."""

    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while it loads certificates."""
        self._endpoint = endpoint
        try:
            self._proxy = _proxy_for(endpoint)
            self._trust = _system_trust() if endpoint.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            # The most recently used is last, and most likely still open.
            self._idle = [self._new_client()]
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise ModelFailure(
                "provider_unavailable",
                f"HTTP cannot be set up ({type(error).__name__}); check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE",
            ) from None

    async def send(self, call: Call[T]) -> tuple[T, Tokens | None]:
        response, body = await self._post(call)
        return await in_thread(lambda: self._read(call, response, body))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _read(self, call: Call[T], response: httpx.Response, body: bytearray) -> tuple[T, Tokens | None]:
        text = body.decode(errors="replace")
        try:
            document: Any = decode_leniently(FLOATS, text.encode(), b"null")
        except (msgspec.DecodeError, RecursionError):
            document = text
        if failure := find_failure(self._endpoint, response.status_code, response.headers, document):
            raise failure
        try:
            return call.read(document)
        except ValidationError as error:
            place = key_path(error.errors()[0]["loc"])
            raise self._unusable(f"{place} is missing or wrong" if place else "it is not a JSON object") from None
        except ValueError as error:
            raise self._unusable(str(error)) from None

    def _new_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers=_HEADERS, verify=self._trust, proxy=self._proxy, timeout=_TIMEOUT, limits=_LIMITS, trust_env=False
        )

    async def _release(self, client: httpx.AsyncClient) -> None:
        client.cookies.clear()  # the next request may be another user's
        self._idle.append(client)
        if len(self._idle) > _MAX_IDLE:
            with anyio.CancelScope(shield=True):
                await self._idle.pop(0).aclose()

    async def _post(self, call: Call[T]) -> tuple[httpx.Response, bytearray]:
        url, body = self._endpoint.base_url + call.path, bytearray()
        headers, content = call.headers | self._endpoint.headers, encode(call.body)
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            async with client.stream("POST", url, headers=headers, content=content) as response:
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise self._unusable(f"it is over {MAX_REPLY_BYTES // MIB} MiB")
        except (httpx.DecodingError, httpx.InvalidURL) as error:
            raise self._unusable(type(error).__name__) from None
        except (httpx.TransportError, OSError) as error:
            # Only a failure to connect is sure to quote nothing that was sent or received.
            cause = clip(str(error), 200) if isinstance(error, httpx.ConnectError) else ""
            problem = f"the connection to {self._endpoint.address} failed ({cause or type(error).__name__})"
            if "CERTIFICATE_VERIFY_FAILED" in cause:  # another attempt would only hold more of the budget
                advice = "check the address, or name the authority's certificate in SSL_CERT_FILE"
                raise ModelFailure("provider_unavailable", f"{problem}; {advice}") from None
            raise Transient(problem) from None
        finally:
            await self._release(client)
        return response, body

    def _unusable(self, problem: str) -> ModelFailure:
        endpoint = self._endpoint
        return ModelFailure(
            "provider_unavailable",
            f"the reply from {endpoint.address} cannot be used: {problem}; "
            f"check that {endpoint.url_variable} points at an API of the {endpoint.provider} kind",
        )


def _system_trust() -> ssl.SSLContext:
    """What the vendors' SDKs trust: the system's store, where a company puts its own authority. httpx ignores that."""
    import httpx2

    return httpx2.create_ssl_context()


def _proxy_for(endpoint: Endpoint) -> str | None:
    # A proxy could not reach this machine, and should not see the key.
    if endpoint.is_loopback or proxy_bypass(endpoint.address):
        return None
    proxies = getproxies()
    proxy = proxies.get(endpoint.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
