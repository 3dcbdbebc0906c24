"""Settings made in code. Each one falls back to an ATTEST_* variable."""

import os
from typing import Any, Literal

from attestd.wire.variables import is_ci, is_on

RecordMode = Literal["once", "all", "none"]

_stored: dict[str, Any] = {}


def config(
    *,
    simulation: bool | None = None,
    sample_rate: float | None = None,
    alert_webhook: str | None = None,
    alert_slack_url: str | None = None,
) -> dict[str, Any]:
    """Stores the settings that are given, and returns all four as they now stand."""
    given = {
        "simulation": simulation,
        "sample_rate": sample_rate,
        "alert_webhook": alert_webhook,
        "alert_slack_url": alert_slack_url,
    }
    _stored.update({name: value for name, value in given.items() if value is not None})
    current = (is_simulation_mode(), get_sample_rate(), get_alert_webhook(), get_alert_slack_url())
    return dict(zip(given, current, strict=True))


def reset() -> None:
    """Forgets what `config` stored."""
    _stored.clear()


def record_mode(given: str | None, may_call_models: bool) -> RecordMode:
    """When a watch may write its fixture: as `given`, or else as ATTEST_RECORD says."""
    default = "once" if may_call_models and not is_ci(os.environ) else "none"
    mode = (given or os.environ.get("ATTEST_RECORD", "")).strip().lower() or default
    if mode not in ("once", "all", "none"):
        raise ValueError(f"ATTEST_RECORD must be once, all or none, not {mode!r}")
    return mode  # type: ignore[return-value]


def is_simulation_mode() -> bool:
    return bool(_stored["simulation"]) if "simulation" in _stored else is_on(os.environ.get("ATTEST_SIMULATION"))


def engine_variables() -> dict[str, str]:
    """The stored settings that an engine has to be told."""
    return {"ATTEST_SIMULATION": "1" if _stored["simulation"] else "0"} if "simulation" in _stored else {}


def get_sample_rate() -> float:
    rate = _stored.get("sample_rate", os.environ.get("ATTEST_SAMPLE_RATE", "").strip() or 0.0)
    try:
        return float(rate)
    except ValueError:
        raise ValueError(f"ATTEST_SAMPLE_RATE must be a number from 0 to 1, not {rate!r}") from None


def get_alert_webhook() -> str | None:
    return _stored.get("alert_webhook", os.environ.get("ATTEST_ALERT_WEBHOOK")) or None


def get_alert_slack_url() -> str | None:
    return _stored.get("alert_slack_url", os.environ.get("ATTEST_ALERT_SLACK_URL")) or None
