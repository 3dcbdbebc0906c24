"""Puts the page, the API and their guard together."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp

from attestd.results.access import Results
from attestd.web import api, pages, replies, reviewing
from attestd.web.guard import Guard


def create_app(results: Results, port: int, token: str) -> ASGIApp:
    app = Starlette(
        routes=[*pages.ROUTES, *reviewing.ROUTES, *api.ROUTES],
        exception_handlers={HTTPException: _unrouted, ClientDisconnect: _unrouted},
    )
    app.state.results, app.state.token = results, token
    return Guard(app, port, token)


def _unrouted(request: Request, error: Exception) -> Response:
    status, cause = (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, "incomplete body")
    return (replies.apologise if replies.wants_page(request) else api.apologise)(request, status, cause)
