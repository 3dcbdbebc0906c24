"""Reads a provider's error: whose fault it is, and whether another attempt can help."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from attestd.providers.calls import ModelFailure, Transient
from attestd.providers.endpoint import Endpoint
from attestd.wire.display import clip, printable

# The status that an error's `type`, `code` or `reason` stands for, when it comes inside a 200.
_NAMED_STATUSES = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_request_error": 400,
}
_UNNAMED_STATUS = 502
# Gemini's per-minute limit has the same wording as OpenAI's empty account, so only fields tell them apart.
_NO_CREDIT = frozenset({"insufficient_quota", "credit_balance_exhausted", "enforced_spend_limit_reached"})
_QUOTED_BYTES = 512


def find_failure(endpoint: Endpoint, status: int, headers: Mapping[str, str], document: Any) -> ModelFailure | None:
    """`document` is the reply's JSON, or its text if it is not JSON."""
    error = _error_in(document)
    if 200 <= status < 300:
        if error is None:
            return None
        status = _named_status(error)
    error = error or (document if isinstance(document, dict) else {"message": document})
    labels = _labels(error)
    # Servers built on FastAPI, such as vLLM, call it `detail`.
    message = str(error.get("message") or error.get("detail") or "")[: 16 * _QUOTED_BYTES]
    message = clip(printable(" ".join(endpoint.redact(message).split())), _QUOTED_BYTES)
    problem = f"{endpoint.address} answered HTTP {status}" + (f" ({message})" if message else "")

    if status in (401, 403) or "API_KEY_INVALID" in labels:
        advice = "check the key in" if endpoint.secret else "it needs a key: set"
        return ModelFailure("provider_auth", f"{problem}; {advice} {endpoint.key_variable}")
    wait_s = _wait(headers, error)
    if labels & _NO_CREDIT or any("PerDay" in label for label in labels) or (status == 402 and wait_s is None):
        return ModelFailure("provider_unavailable", f"{problem}; the account's credit or quota is used up: add more")
    retry = headers.get("x-should-retry")
    if retry == "true" or (retry != "false" and (status in (402, 408, 409, 429) or status >= 500)):
        return Transient(problem, wait_s or 0.0, throttled=status == 429)
    if 300 <= status < 400:
        advice = f"redirects are not followed: put the final address in {endpoint.url_variable}"
    elif status == 404:
        advice = f"check the model's name and {endpoint.url_variable}"
    else:
        advice = "sending it again would not help: correct what the provider names"
    return ModelFailure("provider_unavailable", f"{problem}; {advice}")


def _error_in(document: Any) -> dict[str, Any] | None:
    match document:
        case {"error": dict(error)} | [{"error": dict(error)}] | {"choices": [{"error": dict(error)}, *_]} if error:
            return error
        case {"error": str(message)} if message:
            return {"message": message}
        case {"choices": [{"finish_reason": "error"}, *_]}:
            return {"message": "the model failed while it answered"}
    return None


def _named_status(error: dict[str, Any]) -> int:
    code = str(error.get("code"))
    if len(code) == 3 and code.isdecimal() and 400 <= int(code) < 600:
        return int(code)
    labels = _labels(error)
    return next((status for name, status in _NAMED_STATUSES.items() if name in labels), _UNNAMED_STATUS)


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    details = error.get("details")
    return [detail for detail in (details if isinstance(details, list) else [details]) if isinstance(detail, dict)]


def _labels(error: dict[str, Any]) -> set[str]:
    """Every field in which some provider names the kind of error."""
    labels = [error.get("type"), error.get("code")]
    for detail in _details(error):
        labels += [detail.get("reason"), detail.get("error_code")]
        if isinstance(violations := detail.get("violations"), list):
            labels += [violation.get("quotaId") for violation in violations if isinstance(violation, dict)]
    return {label for label in labels if isinstance(label, str)}


def _wait(headers: Mapping[str, str], error: dict[str, Any]) -> float | None:
    """How many seconds the provider asks for, if it says."""
    after = headers.get("retry-after", "")
    stated = [(headers.get("retry-after-ms", ""), 0.001), (after, 1)]
    stated += [(str(detail.get("retryDelay")).removesuffix("s"), 1) for detail in _details(error)]
    for text, unit_s in stated:
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return max(number * unit_s, 0.0)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(after).timestamp() - time.time(), 0.0)
    return None
