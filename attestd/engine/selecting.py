"""`select_values`: the values that a client's own validator must judge. See `checks.validators`."""

from typing import Any

from msgspec import Raw, Struct
from pydantic import ValidationError

from attestd.checks.targets import TargetedSpec
from attestd.checks.validators import values_at
from attestd.checks.view import TraceView
from attestd.engine.session import Session
from attestd.traces.deferred import read_deferred
from attestd.wire.errors import InvalidTrace
from attestd.wire.requests import read_params
from attestd.wire.trace import Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import raw


class SelectParams(Struct, omit_defaults=True):
    trace: Trace
    target: str
    agent: str | None = None


class Selected(Struct):
    # By digest.
    values: dict[str, Any]


async def select_values(session: Session, sent: Raw) -> Raw:
    return await session.work(_select, sent)


def _select(sent: Raw) -> Raw:
    params = read_params("select_values", sent, SelectParams, InvalidTrace)
    validate_trace(trace := read_deferred(params.trace))
    try:
        spec = TargetedSpec.model_validate(
            {"target": params.target} | ({"agent": params.agent} if params.agent else {})
        )
    except ValidationError:  # the check's own row says what is wrong
        return raw(Selected({}))
    return raw(Selected(values_at(TraceView(trace), spec)))
