"""`attestd serve`: one long-lived engine for every test run on this machine."""

import os
import sys
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

from attestd import log
from attestd.cli.command import BAD_USAGE, CommandError, Parser, exit_with
from attestd.cli.stdio import add_log_options, set_log_level
from attestd.wire.variables import socket_in

NAME_THE_SOCKET = "name the socket with --socket PATH or ATTEST_SOCKET"
# Every session, with room to spare for provider connections and the store.
_OPEN_FILES = 10_240
# A request takes the interpreter's lock about ten times, and waits this long each time if a store thread is busy.
_THREAD_SLICE_S = 0.001
_MODEL_CALLS = ("attestd.scoring.batch", "attestd.providers.sending")


def add_socket_option(parser: Parser) -> None:
    parser.add_argument("--socket", metavar="PATH", default=socket_in(os.environ), help="default: $ATTEST_SOCKET")


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd serve", description="Run the shared daemon on a Unix socket, until SIGTERM.")
    add_socket_option(parser)
    parser.add_argument("--group", metavar="NAME", help="also serve this group's members, each with their own data")
    parser.add_argument(
        "--private", action="store_true", help="for a test runner: print a new socket's path, and end with stdin"
    )
    add_log_options(parser)
    options = parser.parse_args(arguments)
    if not set_log_level(options.log_level):
        return 1
    if sys.platform == "win32":
        raise CommandError("the shared daemon needs Unix sockets; on Windows each client starts its own engine")
    if not options.private:
        _serve(options.socket, None if options.group is None else _group_id(options.group))
    elif options.group or options.socket != socket_in(os.environ):
        raise CommandError("--private takes neither --socket nor --group", BAD_USAGE)
    else:
        from attestd.cli.serve_run import serve_run

        serve_run()
    return 0


def _serve(path: str, group_id: int | None) -> None:
    from attestd.cli.judge_probe import probe_judge
    from attestd.cli.serving import send_ahead, use_service
    from attestd.engine import WARM_UP
    from attestd.engine.engine import Engine
    from attestd.engine.methods import METHODS
    from attestd.engine.model_layers import require_priced_judge
    from attestd.server import loop
    from attestd.server.daemon import Daemon
    from attestd.server.dispatch import Method
    from attestd.server.listener import ListenError, inherited_listener, listen
    from attestd.settings import Settings, SettingsError
    from attestd.worker.job import NoWorker
    from attestd.worker.launch import Forker
    from attestd.worker.pool import Pool

    with exit_with(1, SettingsError, ListenError, NoWorker):
        settings = Settings.from_environment(os.environ)
        if settings.judge_provider == "acp":
            raise SettingsError("ATTEST_JUDGE_PROVIDER: acp is one person's own agent, so the daemon does not offer it")
        require_priced_judge(settings)
        listener = inherited_listener()
        if not (listener or path):
            raise CommandError(NAME_THE_SOCKET, BAD_USAGE)
        with closing(listener or listen(Path(path).expanduser(), group_id)) as listener:
            if settings.run_id:
                log.warn("ignoring the run id in the daemon's environment; each client sends its own")
            _allow_open_files()
            engine = Engine(settings.model_copy(update={"run_id": None}), Pool(Forker(WARM_UP)))
            # A private engine loads these on first use, but here every session would wait for that.
            for module in [*METHODS.values(), *_MODEL_CALLS]:
                import_module(module)
            log.logger()
            sys.setswitchinterval(_THREAD_SLICE_S)
            for_commands: dict[str, Method] = {
                "use_service": use_service,
                "send_ahead": send_ahead,
                "probe_judge": probe_judge,
            }
            loop.run(Daemon(engine, listener, group_id, for_commands).serve)


def _group_id(name: str) -> int:
    import grp

    with suppress(KeyError):
        return grp.getgrnam(name).gr_gid
    if name.isdecimal() and int(name) < 2**32 - 1:
        return int(name)
    raise CommandError(f"there is no group named {name!r}")


def _allow_open_files() -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
