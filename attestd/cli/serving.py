"""The daemon's methods `use_service` and `send_ahead`. See `services`.

A service's work can be as large as what a client sends or has stored, so it runs in a worker, which opens the store
for that one call. A thread would not do: while it decodes, sorts or encodes, no other thread runs.
"""

import inspect
import weakref
from collections.abc import Container
from contextlib import closing, nullcontext
from functools import cache
from itertools import count
from typing import Any, get_type_hints

import msgspec
from anyio import Semaphore, to_thread
from msgspec import Raw, Struct

from attestd.cli.cache import Caches
from attestd.cli.daemon_link import FAULTS, MAX_ARGUMENT_BYTES, PART_BYTES, Answer
from attestd.cli.doctor import Doctor
from attestd.cli.services import Service
from attestd.engine.finishing import new_report
from attestd.engine.session import Session
from attestd.results.access import Results
from attestd.results.upload import Upload
from attestd.settings import Settings
from attestd.store.baselines import Baselines
from attestd.store.calibrations import Calibrations
from attestd.store.opening import open_store
from attestd.store.spool import Spool
from attestd.wire.display import clip
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.requests import read_params
from attestd.wire.values import encode, raw
from attestd.worker import steps

_SERVICES: dict[str, type[Service]] = {
    kind.__name__: kind for kind in (Results, Upload, Baselines, Calibrations, Caches, Doctor)
}
# An upload keeps its parts between calls, and takes them a test at a time. The doctor examines the daemon's own store.
_IN_DAEMON = (Upload.__name__, Doctor.__name__)
# A command has no timeout of its own, and a large import takes minutes.
_MOST_SECONDS = 600
_INTERRUPTED = "it was killed during this request, which may or may not have been carried out"
# What the workers may add to the daemon's own connections to a database server.
_connections = Semaphore(2)


class _Call(Struct):
    service: str
    method: str
    arguments: Raw


class _Part(Struct):
    start: int
    data: bytes


_sent_ahead: weakref.WeakKeyDictionary[Session, Spool] = weakref.WeakKeyDictionary()


async def send_ahead(session: Session, sent: Raw) -> bool:
    """A part of the params of the next `use_service`."""
    part = await session.work(read_params, "send_ahead", sent, _Part)
    if (spool := _sent_ahead.get(session)) is None:
        spool = _sent_ahead[session] = Spool()
        weakref.finalize(session, spool.close)
    if not spool.fault:
        if part.start != spool.tell() or part.start + len(part.data) > MAX_ARGUMENT_BYTES:
            raise InvalidParams("invalid send_ahead params", "the parts are out of order, or too long in all")
        await to_thread.run_sync(spool.append, part.data)
    if spool.fault:
        raise EngineFault("the request cannot be kept", spool.fault)
    session.keep("upload")
    return True


async def use_service(session: Session, sent: Raw) -> Raw | None:
    """Gives an Answer, or None for a long one, which `read_report` then gives in parts."""
    if (spool := _sent_ahead.pop(session, None)) is not None and not spool.fault:
        with spool:
            spool.seek(0)
            sent = Raw(await to_thread.run_sync(spool.read))
    name, method, arguments = await session.work(_read, sent, _IN_DAEMON)
    # A recording that is stored already adds nothing, but an undo would undo one more review.
    if name == Upload.__name__:
        session.keep("upload")
    else:
        session.forget("upload")
        if session.is_resent:
            raise EngineFault(_INTERRUPTED)
    answer = await (_in_daemon(session, name, method, arguments) if name in _IN_DAEMON else _in_worker(session, sent))
    if len(answer) <= PART_BYTES:
        return Raw(answer)
    await to_thread.run_sync((spool := new_report(session)).append, answer)
    if spool.fault:
        raise EngineFault("the answer cannot be kept", spool.fault)
    spool.seek(0)
    return None


async def _in_daemon(session: Session, name: str, method: str, arguments: dict[str, Any]) -> bytes:
    if name not in session.services:
        session.services[name] = _SERVICES[name].of(session.engine.store, session.owner, session.settings)
    return await to_thread.run_sync(_answer, session.services[name], method, arguments)


async def _in_worker(session: Session, sent: Raw) -> bytes:
    attempts = count()
    async with _connections if session.settings.store_url else nullcontext():
        return await session.work(
            _call, sent, session.owner, session.settings, timeout_s=_MOST_SECONDS, on_call=lambda _: next(attempts)
        )


def _call(sent: Raw, owner: str, settings: Settings) -> bytes:
    name, method, arguments = _read(sent, _SERVICES)
    # A job whose worker was killed is run again, but this one has effects. The daemon counts its attempts.
    if steps.current and steps.current.call_parent(None):
        raise EngineFault(_INTERRUPTED)
    with closing(open_store(settings)) as store:
        return _answer(_SERVICES[name].of(store, owner, settings), method, arguments)


def _answer(service: object, method: str, arguments: dict[str, Any]) -> bytes:
    try:
        return encode(Answer(raw(getattr(service, method)(**arguments))))
    except tuple(FAULTS.values()) as fault:
        return encode(Answer(fault=next((kind, str(fault)) for kind in FAULTS if isinstance(fault, FAULTS[kind]))))


def _read(sent: Raw, services: Container[str]) -> tuple[str, str, dict[str, Any]]:
    """The arguments are decoded only for these services, since they may be too large to hand to the daemon."""
    call = read_params("use_service", sent, _Call)
    shape = _arguments_of(call.service, call.method)
    if call.service not in services:
        return call.service, call.method, {}
    return call.service, call.method, msgspec.structs.asdict(read_params("use_service", call.arguments, shape))


@cache
def _arguments_of(service: str, name: str) -> type[Struct]:
    method = vars(_SERVICES[service]).get(name) if service in _SERVICES and not name.startswith("_") else None
    if not inspect.isfunction(method):
        raise InvalidParams("no such service", clip(f"{service}.{name}", 100))
    hints, (_, *parameters) = get_type_hints(method), inspect.signature(method).parameters.values()
    fields: list[Any] = [
        (each.name, hints[each.name], each.default)[: 2 if each.default is each.empty else 3] for each in parameters
    ]
    return msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)
