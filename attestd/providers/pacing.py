"""When a provider may next be called, by anyone in this process."""

import anyio

from attestd.providers.calls import OwnLimit
from attestd.settings import Settings

_DEFAULT_BURST = 10
# One odd Retry-After must not shut a long-lived daemon out for hours.
_LONGEST_COOLING_S = 60.0


class Pace:
    def __init__(self, settings: Settings, provider: str) -> None:
        self._variable = f"ATTEST_RATE_LIMIT_{provider.upper()}"
        per_minute = settings.rate_limits.get(provider)
        self._interval_s = 60 / per_minute if per_minute else 0.0
        self._burst_s = (settings.rate_limits.get(f"{provider}_burst", _DEFAULT_BURST) - 1) * self._interval_s
        # When the next call would be due if all calls so far had been evenly spaced.
        self._due = self._cool_at = float("-inf")

    def cool(self, seconds: float) -> None:
        self._cool_at = max(self._cool_at, anyio.current_time() + min(seconds, _LONGEST_COOLING_S))

    async def wait(self, deadline: float) -> None:
        """Gives up at once if the wait would pass the deadline."""
        if self._interval_s:
            due = max(self._due, self._cool_at, anyio.current_time())
            if due - self._burst_s >= deadline:
                raise OwnLimit("provider_unavailable", f"not sent: {self._variable} allows no call in time; raise it")
            self._due = due + self._interval_s
            await anyio.sleep_until(due - self._burst_s)
        while (left := self._cool_at - anyio.current_time()) > 0:
            if self._cool_at >= deadline:
                raise OwnLimit(
                    "provider_unavailable",
                    f"not sent: the provider is limiting this key's rate for {left:.0f} s more; "
                    f"run again later, or set {self._variable}",
                )
            await anyio.sleep(left)
