"""`attestd world --host`: serves the worlds of a client that is not Python, for as long as its stdin is open.

It reads JSON-RPC lines. It is a process of its own, so that a world does not wait behind a judge, outlives an engine
that is restarted, and is on the client's machine when the engine is a shared daemon.
"""

import time
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Raw, Struct

from attestd.files import FileProblem
from attestd.wire.errors import InvalidParams
from attestd.wire.replies import error_line, result_line
from attestd.world.faults import FaultPlace
from attestd.world.listener import ServedWorld, serve
from attestd.world.reading import read_definition
from attestd.world.service import World
from attestd.world.visits import Event


class _Params(Struct, forbid_unknown_fields=True):
    # The file to start from, or the URL of a world that has started.
    path: str = ""
    url: str = ""
    trials: str = ""
    place: FaultPlace | None = None
    event: Event = "trace"
    # When it happened, in milliseconds by the `clock` that `start` gave. A client cannot always wait for the reply.
    at: float = 0


class _Request(Struct):
    id: int
    method: Literal["start", "state", "begin_trial", "note", "inject", "end_injection", "stop"]
    params: _Params


def host_worlds(requests: BinaryIO, replies: BinaryIO) -> None:
    worlds: dict[str, ServedWorld] = {}
    for line in requests:
        request = None
        try:
            request = msgspec.json.decode(line, type=_Request)
            replies.write(result_line(request.id, _answer(request, worlds)))
        except (msgspec.DecodeError, UnicodeError, InvalidParams) as error:
            replies.write(error_line(request.id if request else None, InvalidParams(str(error))))
        replies.flush()


def _answer(request: _Request, worlds: dict[str, ServedWorld]) -> object:
    params = request.params
    if request.method == "start":
        try:
            started = serve(World(read_definition(Path(params.path))))
        except (FileProblem, OSError) as problem:
            return {"problems": str(problem)}  # an error's message would be cut short
        worlds[started.url] = started
        return {"env": started.env, "proxy_exemption": started.proxy_exemption, "clock": time.monotonic_ns() / 1e6}
    if (served := worlds.get(params.url)) is None:
        raise InvalidParams("no such world is running")
    if request.method == "begin_trial":
        served.begin_trial(params.trials)
        return {}
    if request.method == "note":
        served.note(params.event, int(params.at * 1e6))
        return {}
    if request.method == "inject":
        served.inject(params.place)
        return {}
    if request.method == "end_injection":
        return served.end_injection()
    if request.method == "stop":
        worlds.pop(params.url).stop()
    return Raw(served.snapshot(with_initial=True))
