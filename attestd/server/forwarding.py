"""Adds the relay's own environment to `initialize`, so that a session behaves as a spawned engine would."""

import json
from collections.abc import Mapping

from attestd.wire.origin import origin_variables
from attestd.wire.variables import session_variables


def with_own_settings(line: bytes, environ: Mapping[str, str]) -> bytes:
    """Anything but a well-formed `initialize` passes unchanged, for the daemon to answer."""
    try:
        request = json.loads(line.decode("utf-8-sig", "replace"))
        params = request["params"]
        sent = {} if params.get("settings") is None else params["settings"]
        if request["method"] != "initialize" or not all(type(value) is str for value in sent.values()):
            return line
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return line
    origin = {name: value for name, value in origin_variables(environ).items() if value}
    params["settings"] = origin | sent | _combined(session_variables(environ), session_variables(sent))
    return json.dumps(request).encode() + b"\n"


def _combined(own: dict[str, str], sent: dict[str, str]) -> dict[str, str]:
    contested = [name for name in own if sent.get(name, own[name]) != own[name]]
    if not contested:
        return own
    from attestd.settings import Settings, SettingsError

    try:
        base = Settings.from_environment(own)
    except SettingsError:
        return own  # the daemon names the bad value
    try:
        settled = base.for_session(sent)
    except SettingsError:
        return sent
    return own | {name: str(getattr(settled, name.removeprefix("ATTEST_").lower())) for name in contested}
