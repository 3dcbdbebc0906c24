"""A review's requests to the engine."""

from typing import TypeVar

from attest._proto.codec import ProtocolError, encode_params
from attest._shared_engine import shared_link
from attest.engine_manager import request_timeout
from attestd.review.inputs import Model
from attestd.wire.errors import InvalidParams, RequestTooLarge

M = TypeVar("M", bound=Model)


def call(method: str, params: Model, result: type[M], timeout_s: float | None = None) -> M:
    encoded = encode_params(params.model_dump())
    try:
        return result.model_validate_json(bytes(shared_link().call(method, encoded, timeout_s or request_timeout())))
    except ProtocolError as refusal:
        if refusal.code in (InvalidParams.code, RequestTooLarge.code):
            raise ValueError(str(refusal)) from None
        raise
