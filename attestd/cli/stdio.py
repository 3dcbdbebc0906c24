"""`attestd` with no command: serve one client on stdin and stdout."""

import argparse
import gc
import os
import sys

from attestd import log


def add_log_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log-level", default="info", metavar="|".join(log.LEVELS), help="default: info")
    parser.add_argument("--debug", dest="log_level", action="store_const", const="debug", help="--log-level=debug")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="attestd", add_help=False)
    add_log_options(parser)
    level = parser.parse_args(arguments).log_level
    if level not in log.LEVELS:
        print(f"attestd: invalid log level {level!r}: use one of {', '.join(log.LEVELS)}", file=sys.stderr)
        return 1
    log.set_level(level)
    if sys.stdin is not None and sys.stdin.isatty():
        print(
            "attestd is waiting for JSON-RPC on stdin. Ctrl-D ends it; `attestd help` lists commands.", file=sys.stderr
        )
    if socket_path := os.environ.get("ATTEST_SOCKET", "").strip():
        from attestd.server.relay import relay

        return relay(socket_path)
    return _serve()


def _serve() -> int:
    # Imports make no garbage, so collecting during them only delays the first verdict.
    gc.disable()
    from attestd.engine.engine import Engine
    from attestd.server import loop
    from attestd.server.stdio import serve_stdio
    from attestd.settings import Settings, SettingsError

    gc.enable()
    try:
        engine = Engine(Settings.from_environment(os.environ))
    except SettingsError as error:
        print(f"attestd: {error}", file=sys.stderr)
        return 1
    loop.run(lambda: serve_stdio(engine))
    log.drain()
    return 0
