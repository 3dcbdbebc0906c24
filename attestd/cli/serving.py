"""The daemon's method `use_service`. See `services`."""

import inspect
from functools import cache
from typing import Any, get_type_hints

import msgspec
from anyio import to_thread
from msgspec import Raw, Struct

from attestd.cli.cache import Caches
from attestd.cli.daemon_link import FAULTS, Answer
from attestd.cli.doctor import Doctor
from attestd.cli.services import Service
from attestd.engine.session import Session
from attestd.results.access import Results
from attestd.results.upload import Upload
from attestd.store.baselines import Baselines
from attestd.store.calibrations import Calibrations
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


async def use_service(session: Session, sent: Raw) -> Answer:
    name, method, arguments = await session.work(_read, sent)
    # A recording that is stored already adds nothing, but an undo would undo one more review.
    if name == Upload.__name__:
        session.keep("upload")
    elif session.is_resent:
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
