"""`attestd` with no command: serve one client on stdin and stdout, or relay them to the shared daemon.

Imports wait until they are needed, since the relay needs almost none.
"""

import gc
import os
import sys

from attestd.wire.variables import socket_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser


def add_log_options(parser: "ArgumentParser") -> None:
    from attestd import log

    parser.add_argument("--log-level", default="info", metavar="|".join(log.LEVELS), help="default: info")
    parser.add_argument("--debug", dest="log_level", action="store_const", const="debug", help="--log-level=debug")


def set_log_level(level: str) -> bool:
    """Says on stderr what is wrong with a level that does not exist."""
    from attestd import log

    if level not in log.LEVELS:
        print(f"attestd: invalid log level {level!r}: use one of {', '.join(log.LEVELS)}", file=sys.stderr)
        return False
    log.set_level(level)
    return True


def main(arguments: list[str]) -> int:
    socket_path = socket_in(os.environ)
    # The relay logs nothing, so what clients always pass is not worth the parser's import.
    if not (socket_path and arguments in ([], ["--log-level=warn"])):
        from argparse import ArgumentParser

        parser = ArgumentParser(prog="attestd", add_help=False)
        add_log_options(parser)
        if not set_log_level(parser.parse_args(arguments).log_level):
            return 1
    if sys.stdin is not None and sys.stdin.isatty():
        print(
            "attestd is waiting for JSON-RPC on stdin. Ctrl-D ends it; `attestd help` lists commands.", file=sys.stderr
        )
    if socket_path:
        from attestd.server.relay import relay

        return relay(socket_path)
    return _serve()


def _streams_for_worker() -> tuple[int, ...]:
    """Copies of stdin and stdout. Windows does not pass descriptors on, so there the engine does all the reading."""
    if sys.platform == "win32" or sys.stdin is None or sys.stdout is None:
        return ()
    import fcntl

    # From 3 up, even if stderr is closed, since the worker's own standard streams are other pipes.
    return tuple(fcntl.fcntl(stream, fcntl.F_DUPFD_CLOEXEC, 3) for stream in (0, 1))


def _serve() -> int:
    # Imports make no garbage, so collecting during them only delays the first verdict.
    gc.disable()
    from attestd.engine import WARM_UP
    from attestd.server.stdin_buffer import BUFFER_BYTES
    from attestd.worker.job import NoWorker
    from attestd.worker.launch import Spawner
    from attestd.worker.process import Worker

    try:
        # First, so that it loads the checks while this process loads the rest.
        worker = Worker(Spawner(WARM_UP, shared := _streams_for_worker()), BUFFER_BYTES)
    except NoWorker as error:
        print(f"attestd: {error}", file=sys.stderr)
        return 1

    from attestd import log
    from attestd.engine.engine import Engine
    from attestd.engine.model_layers import require_priced_judge
    from attestd.server import loop
    from attestd.server.stdio import serve_stdio
    from attestd.settings import Settings, SettingsError
    from attestd.worker.pool import SoleWorker

    gc.enable()
    try:
        settings = Settings.from_environment(os.environ)
        require_priced_judge(settings)
        engine = Engine(settings, SoleWorker(worker))
    except SettingsError as error:
        worker.close()
        print(f"attestd: {error}", file=sys.stderr)
        return 1
    loop.run(lambda: serve_stdio(engine, worker.space, shared))
    log.drain()
    return 0
