"""Runs a route's handler in a thread."""

from collections.abc import Callable

from anyio import to_thread
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from attestd.files import FileProblem
from attestd.results.access import Results
from attestd.results.archive import number
from attestd.results.status import NotFound, Refused
from attestd.store.database import StoreError
from attestd.wire.limits import MAX_LINE_BYTES, MIB


class Call(Struct):
    request: Request
    body: bytes
    results: Results

    @property
    def id(self) -> int:
        return number(self.request.path_params["id"])

    def count(self, name: str) -> int | None:
        """A whole number from the query."""
        try:
            return number(self.request.query_params[name]) if name in self.request.query_params else None
        except NotFound as problem:
            raise Refused(f"{name}: {problem}") from None


Handler = Callable[[Call], Response]
# Makes the reply to a request that failed, from its HTTP status and the cause.
Apology = Callable[[Request, int, str], Response]


def route(method: str, path: str, handler: Handler, apologise: Apology) -> Route:
    def transact(request: Request, body: bytes) -> Response:
        return handler(Call(request, body, request.app.state.results))

    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_LINE_BYTES:
                return apologise(request, 413, f"a request can be at most {MAX_LINE_BYTES // MIB} MiB")
        try:
            return await to_thread.run_sync(transact, request, bytes(body))
        except NotFound as problem:
            return apologise(request, 404, str(problem))
        except (Refused, FileProblem) as problem:
            return apologise(request, 422, str(problem))
        except StoreError as fault:
            return apologise(request, 503, str(fault))

    return Route(path, endpoint, methods=[method])
