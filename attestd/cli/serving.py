"""The daemon's methods `use_service` and `send_ahead`. See `services`."""

import inspect
import weakref
from functools import cache
from typing import Any, get_type_hints

import msgspec
from anyio import to_thread
from msgspec import Raw, Struct

from attestd.cli.cache import Caches
from attestd.cli.daemon_link import FAULTS, MAX_ARGUMENT_BYTES, Answer
from attestd.cli.doctor import Doctor
from attestd.cli.services import Service
from attestd.engine.session import Session
from attestd.results.access import Results
from attestd.results.upload import Upload
from attestd.store.baselines import Baselines
from attestd.store.calibrations import Calibrations
from attestd.store.spool import Spool
from attestd.wire.display import clip
from attestd.wire.errors import EngineFault, InvalidParams
from attestd.wire.requests import read_params
from attestd.wire.values import raw

_SERVICES: dict[str, type[Service]] = {
    kind.__name__: kind for kind in (Results, Upload, Baselines, Calibrations, Caches, Doctor)
}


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


async def use_service(session: Session, sent: Raw) -> Answer:
    if (spool := _sent_ahead.pop(session, None)) is not None and not spool.fault:
        with spool:
            spool.seek(0)
            sent = Raw(await to_thread.run_sync(spool.read))
    name, method, arguments = await session.work(_read, sent)
    # A recording that is stored already adds nothing, but an undo would undo one more review.
    if name == Upload.__name__:
        session.keep("upload")
    else:
        session.forget("upload")
        if session.is_resent:
            raise EngineFault("it was killed during this request, which may or may not have been carried out")
    if name not in session.services:
        session.services[name] = _SERVICES[name].of(session.engine.store, session.owner, session.settings)

    def call() -> Answer:
        try:
            return Answer(raw(getattr(session.services[name], method)(**arguments)))
        except tuple(FAULTS.values()) as fault:
            return Answer(fault=next((kind, str(fault)) for kind in FAULTS if isinstance(fault, FAULTS[kind])))

    return await to_thread.run_sync(call)


def _read(sent: Raw) -> tuple[str, str, dict[str, Any]]:
    call = read_params("use_service", sent, _Call)
    arguments = read_params("use_service", call.arguments, _arguments_of(call.service, call.method))
    return call.service, call.method, msgspec.structs.asdict(arguments)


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
