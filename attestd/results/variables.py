"""The environment variables about stored results. A daemon reads its own, never a client's."""

import os
from contextlib import suppress

from attestd.settings import SettingsError

_LARGEST = 10**9


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on", "t", "y")


def limit_in(variable: str, default: int) -> int:
    with suppress(ValueError):
        if (limit := int(os.environ.get(variable, "").strip() or default)) > 0:
            return min(limit, _LARGEST)
    raise SettingsError(f"{variable}: must be a whole number above 0")
