"""The methods of a watch, for a client that cannot run `traffic.Watch` itself.

The session keeps only a log of the watch's requests, undecoded. A worker plays that log (see `watch_log`) and
remembers how far it has come, so it is usually sent just the newest request.
"""

import secrets

from msgspec import Raw, Struct
from msgspec.json import decode

from attestd.engine.session import Session, WatchLog
from attestd.wire.errors import InvalidParams
from attestd.wire.limits import MAX_OPEN_WATCHES, MAX_WATCHED_BYTES, MIB
from attestd.wire.messages import Accepted
from attestd.wire.requests import read_params

_PLAY = "attestd.engine.watch_log:play"
_FORGET = "attestd.engine.watch_log:forget"
_LARGE_BYTES = 64 * 1024


class WatchParams(Struct, omit_defaults=True):
    trace_id: str
    more: bool = False


async def start_watch(session: Session, sent: Raw) -> Raw | Accepted:
    params = await _read(session, sent)
    log = session.watches.get(params.trace_id)
    if log is None:
        if len(session.watches) >= MAX_OPEN_WATCHES:
            raise InvalidParams("too many watches", f"a session may hold {MAX_OPEN_WATCHES}; call close_watch")
        log = session.watches[params.trace_id] = WatchLog(secrets.token_hex(16), params.trace_id)
    elif log.is_started:
        raise InvalidParams("this watch has started already", "use another trace_id, or call close_watch")
    try:
        _append(session, log, "start_watch", sent)
        if params.more:
            return Accepted(True)
        log.is_started = True
        return await _play(session, log)
    except BaseException:
        del session.watches[params.trace_id]
        session.forget("watch", params.trace_id)
        raise


async def add_calls(session: Session, sent: Raw) -> Accepted:
    _append(session, await _started(session, sent), "add_calls", sent)
    return Accepted(True)


async def replay_call(session: Session, sent: Raw) -> Raw:
    return await _answer(session, "replay_call", sent)


async def finish_watch(session: Session, sent: Raw) -> Raw:
    return await _answer(session, "finish_watch", sent)


async def close_watch(session: Session, sent: Raw) -> Accepted:
    if log := session.watches.pop((await _read(session, sent)).trace_id, None):
        session.forget("watch", log.trace_id)
        await session.work(_FORGET, log.key)
    return Accepted(True)


async def _read(session: Session, sent: Raw) -> WatchParams:
    if len(sent) > _LARGE_BYTES:
        return await session.work(read_params, "watch", sent, WatchParams)
    return read_params("watch", sent, WatchParams)


async def _started(session: Session, sent: Raw) -> WatchLog:
    log = session.watches.get((await _read(session, sent)).trace_id)
    if log is None or not log.is_started:
        raise InvalidParams("no such watch", "it was closed, or the engine that held it has ended; run the test again")
    return log


def _append(session: Session, log: WatchLog, method: str, sent: Raw) -> None:
    if sum([each.size for each in session.watches.values()]) + len(sent) > MAX_WATCHED_BYTES:
        raise InvalidParams("too much traffic", f"a session's watches may hold {MAX_WATCHED_BYTES // MIB} MiB")
    log.entries.append((method, bytes(sent)))
    log.size += len(sent)
    session.keep("watch", log.trace_id)


async def _answer(session: Session, method: str, sent: Raw) -> Raw:
    _append(session, log := await _started(session, sent), method, sent)
    return await _play(session, log)


async def _play(session: Session, log: WatchLog) -> Raw:
    start = log.played
    # A worker that is behind says how far it has come. The next may be another one, so it gets everything.
    for attempt in range(3):
        reply: bytes | int = await session.work(_PLAY, log.key, start, log.entries[start:])
        if isinstance(reply, bytes):
            log.played = len(log.entries)
            if reply.startswith(b'"'):
                raise InvalidParams("invalid watch", decode(reply))
            return Raw(reply)
        start = 0 if attempt else reply
    raise AssertionError("no worker is behind the start of a log")
