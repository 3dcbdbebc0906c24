"""One HTTP call to a model, as it was seen. It never holds the request's headers, where the keys are."""

from typing import Any

from msgspec import Struct


class Exchange(Struct, omit_defaults=True):
    # The whole URL, or only its path.
    url: str
    # The bodies, as JSON values or as text. A stream is one string.
    request: Any = None
    response: Any = None
    # 0 if no response came.
    status: int = 200
    method: str = "POST"
    started_ms: int | float | None = None
    ended_ms: int | float | None = None
    content_type: str = "application/json"
    # The response was cut off.
    truncated: bool = False
    # What a replayed call cost when it was recorded. It takes the place of the price list.
    cost_usd: float | None = None
