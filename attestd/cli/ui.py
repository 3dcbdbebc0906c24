"""`attestd ui`: the results page and its API, for this machine only."""

import secrets
import socket
from contextlib import suppress

from attestd.cli.command import CommandError, Parser
from attestd.cli.store_access import using
from attestd.extras import install_extra
from attestd.results.access import Results

_LOOPBACK = "127.0.0.1"
# The same at each start, so that a tab that is still open reaches the server again.
_USUAL_PORT = 28837


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd ui", description="Serve the results page and its API on this machine.")
    parser.add_argument("--port", type=int, help=f"default: {_USUAL_PORT}, or else any free one")
    options = parser.parse_args(arguments)
    try:
        import uvicorn

        from attestd.web.app import create_app
    except ModuleNotFoundError as missing:
        raise CommandError(f"needs {missing.name}; {install_extra('ui')}") from None
    with using(Results) as results:
        results.runs(1)  # a store that cannot be used is better reported now than on every page
        with _listen(options.port) as listener:
            port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
            app = create_app(results, port, token)
            print(f"Results are at http://{_LOOPBACK}:{port}/?token={token}\nPress Ctrl+C to stop.", flush=True)
            # An access log would hold the token.
            config = uvicorn.Config(app, log_level="error", access_log=False, lifespan="off", ws="none")
            uvicorn.Server(config).run([listener])
    return 0


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((_LOOPBACK, _USUAL_PORT))
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except (OSError, OverflowError) as error:
        raise CommandError(f"cannot listen on port {port}: {error}") from None
