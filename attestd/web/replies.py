"""The served page's links and replies. A refusal hands back what was typed, so that no review's text is lost."""

from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse

from attestd.web.rendering import fill

# More than any review that the form lets through.
_FORM_BYTES = 256 * 1024


def address(token: str | None, *path: object, **query: object) -> str:
    """What is None or empty stays out of the query, but for `project`, whose name may be empty."""
    given = {name: value for name, value in query.items() if value or (name, value) == ("project", "")}
    return f"/{'/'.join(map(str, path))}?{urlencode(given | {'token': token or ''})}"


def link(request: Request, *path: object, **query: object) -> str:
    return address(request.app.state.token, *path, **query)


def render(request: Request, template: str, http_status: int = 200, **values: object) -> HTMLResponse:
    values = {"link": partial(link, request), "token": request.app.state.token, "project": None} | values
    return HTMLResponse(fill(template, **values), http_status)


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def fields_of(body: bytes) -> dict[str, str]:
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def apologise(request: Request, status: int, cause: str) -> HTMLResponse:
    typed = getattr(request.state, "typed", {})
    return render(request, "problem", status, status=status, cause=cause, typed=typed, back=_page_of(request))


async def ask_for_token(request: Request) -> HTMLResponse:
    """For a browser whose token is from before a restart. It is shown nothing but what it sent."""
    body = b""
    with suppress(ClientDisconnect):
        async for chunk in request.stream():
            body = (body + chunk)[:_FORM_BYTES]
    typed = dict(request.query_params) | fields_of(body)
    values = {"link": partial(address, None), "token": None, "project": None, "back": _page_of(request)}
    cause = "The token changes each time attestd ui starts. Paste the address that it printed, to go on from here."
    return HTMLResponse(
        fill("problem", status=401, cause=cause, typed=typed, **values), 401, {"WWW-Authenticate": "Bearer"}
    )


def _page_of(request: Request) -> str:
    """The path of the page that a request asks for, or whose form it comes from."""
    return "/" + quote(request.scope["path"].partition("/reviews")[0].lstrip("/"))
