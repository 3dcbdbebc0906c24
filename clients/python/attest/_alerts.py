"""Sends an alert to a webhook and to Slack."""

import asyncio
import html
import json
import logging
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from attest._engine.threads import in_thread
from attest.exceptions import AttestError
from attestd.wire.display import printable

logger = logging.getLogger("attest.continuous")

ErrorHandler = Callable[[Exception], object]
_SLACK_FIELDS = ("status", "score", "baseline_mean", "baseline_count", "static_threshold", "trace_id")


class AlertError(AttestError):
    """An alert was not delivered. The message never holds the URL, which is a secret."""


def log_error(error: Exception) -> None:
    logger.warning("continuous evaluation: %s: %s", type(error).__name__, error)


class AlertDispatcher:
    def __init__(
        self,
        webhook_url: str | None = None,
        slack_url: str | None = None,
        *,
        timeout_s: float = 10,
        on_error: ErrorHandler = log_error,
    ) -> None:
        for target, url in (("webhook", webhook_url), ("Slack", slack_url)):
            if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
                raise ValueError(f"the {target} URL must start with http:// or https://")
        self._webhook_url, self._slack_url = webhook_url, slack_url
        self._timeout_s, self._on_error = timeout_s, on_error

    async def dispatch(self, alert: Mapping[str, Any]) -> None:
        """Posts to both at once. A failure goes to `on_error`, and is never raised."""
        posts = [("webhook", self._webhook_url, dict(alert)), ("Slack", self._slack_url, {"text": _slack_text(alert)})]
        await asyncio.gather(*(self._send(target, url, body) for target, url, body in posts if url))

    async def _send(self, target: str, url: str, body: object) -> None:
        try:
            async with asyncio.timeout(self._timeout_s):
                status = await in_thread(_post, url, json.dumps(body, default=str).encode(), self._timeout_s)
            problem = None if 200 <= status < 300 else f"HTTP {status}"
        except Exception as error:
            cause = getattr(error, "reason", error)
            problem = getattr(cause, "strerror", None) or type(cause).__name__
        if problem:
            self._on_error(AlertError(f"the {target} alert was not delivered: {problem}"))


def _post(url: str, body: bytes, timeout_s: float) -> int:
    # Not httpx, which would write the URL to the application's log. This opener follows no redirect.
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    with opener.open(request.Request(url, body, {"Content-Type": "application/json"}), timeout=timeout_s) as reply:
        status: int = reply.status
        return status


def _slack_text(alert: Mapping[str, Any]) -> str:
    fields = {"runner": alert.get("runner"), "assertion": alert.get("assertion_id")}
    fields |= {name: alert.get(name) for name in _SLACK_FIELDS}
    text = " ".join(f"{name}={'null' if value is None else value}" for name, value in fields.items())
    return f"[attest] drift alert — {html.escape(printable(text), quote=False)}"  # so that no id can mention a channel
