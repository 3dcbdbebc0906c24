"""Lets in only requests that were meant for this server by someone who has its token."""

from base64 import b64encode
from hashlib import sha256
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attestd.web.rendering import STYLE
from attestd.web.replies import ask_for_token, wants_page

_STYLE_HASH = b64encode(sha256(STYLE.encode()).digest()).decode()
_HEADERS = {
    # The page has no script at all, and can reach nothing but this server.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    # With no-referrer, browsers would send the page's own forms with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is never a cookie: browsers would hand that to every other server on this machine."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = app
        names = ("127.0.0.1", "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (await self._refusal(Request(scope, receive)) or self._app)(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if host not in self._hosts:
            return JSONResponse({"detail": "the Host header is not this server's address"}, 403)
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return JSONResponse({"detail": "requests from other origins are refused"}, 403)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        # After a restart, people paste the whole address.
        if not compare_digest(token.rpartition("token=")[2].strip().encode(), self._token):
            if wants_page(request):
                return await ask_for_token(request)
            detail = "use the whole address that `attestd ui` printed, or send its token as `Authorization: Bearer`"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None
