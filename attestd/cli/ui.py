"""`attestd ui`: the results page and its API, for this machine only."""

import os
import secrets
import socket
from contextlib import closing

from attestd.cli.command import CommandError, Parser, exit_with
from attestd.extras import install_extra
from attestd.results.retention import Retention
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.store.opening import open_store

_LOOPBACK = "127.0.0.1"


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd ui", description="Serve the results page and its API on this machine.")
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    options = parser.parse_args(arguments)
    try:
        import uvicorn

        from attestd.web.app import create_app
    except ModuleNotFoundError as missing:
        raise CommandError(f"needs {missing.name}; {install_extra('ui')}") from None
    with exit_with(1, SettingsError):
        settings = Settings.from_environment(os.environ)
    with exit_with(1, SettingsError, StoreError), closing(open_store(settings)) as store:
        with store.read():  # a store that cannot be used is better reported now than on every page
            pass
        with _listen(options.port) as listener:
            port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
            app = create_app(store, port, token, Retention.of(settings))
            print(f"Results are at http://{_LOOPBACK}:{port}/?token={token}\nPress Ctrl+C to stop.", flush=True)
            # An access log would hold the token.
            config = uvicorn.Config(app, log_level="error", access_log=False, lifespan="off", ws="none")
            uvicorn.Server(config).run([listener])
    return 0


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise CommandError(f"cannot listen on port {port}: {error}") from None
