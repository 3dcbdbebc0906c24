"""Answers an agent's model calls from a named fixture, through the SDKs' base URL variables.

Only clients that are built meanwhile read those. For most tests, `watch(replay=True)` is simpler.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import msgspec

from attest._engine.serving import ServedCommand
from attest._watch.placeholder_keys import placeholder_keys
from attest.egress import egress_block_requested, is_egress_guarded
from attest.exceptions import ReplayError, ReplayMissError, ReplayNotEvaluatedError
from attestd.files import FileProblem
from attestd.traffic.fixture import FOLDER, fixture_path
from attestd.wire.report import ReplayTotals
from attestd.wire.variables import is_ci

__all__ = ["ReplaySession", "ReplaySummary", "first_miss", "live_line", "resolve_mode", "start_replay"]


@dataclass
class ReplaySummary:
    fixture: str
    mode: str
    replayed: int = 0
    live: int = 0
    misses: int = 0
    unused: int = 0
    live_cost_usd: float = 0.0
    unpriced_live_calls: int = 0
    # One for each call, with its `outcome`, and a `message` if it was not in the fixture.
    records: list[dict[str, Any]] = field(default_factory=list)


def resolve_mode(mode: str | None = None) -> str:
    """`mode`, or else ATTEST_REPLAY, or else `strict` under CI and `auto` elsewhere."""
    mode = (mode or os.environ.get("ATTEST_REPLAY", "")).strip().lower() or ("strict" if is_ci(os.environ) else "auto")
    if mode not in ("strict", "auto", "off"):
        raise ReplayError(f"the replay mode must be strict, auto or off, not {mode!r}")
    return mode


def first_miss(summary: ReplaySummary) -> str | None:
    """The message of the first call that was not in the fixture, whether it was refused or sent to the model."""
    missed = (record for record in summary.records if record["outcome"] != "replayed")
    return next((record.get("message") or "replay miss" for record in missed), None)


def live_line(summary: ReplaySummary) -> str:
    """As in `3 replayed · 0 live model calls · $0.00`."""
    return ReplayTotals(*(getattr(summary, name) for name in ReplayTotals.__struct_fields__)).as_line()


class ReplaySession:
    """A replay that has begun. As a context manager, it finishes and checks itself."""

    def __init__(self, mode: str, served: ServedCommand | None) -> None:
        self.mode = mode
        self.env = served.env if served else {}
        # There once it has finished, unless the mode is `off`.
        self.summary: ReplaySummary | None = None
        self._served = served
        self._failure: str | None = None

    def finish(self) -> ReplaySummary | None:
        """Stops serving, and restores the variables. It may be called again."""
        served, self._served = self._served, None
        if served:
            ending = served.finish(b"stop")
            self.summary, self._failure = msgspec.convert(ending["summary"], ReplaySummary), ending.get("failure")
        return self.summary

    def check(self) -> None:
        """Finishes. Raises ReplayMissError for a miss or an unused recording, or in `auto` ReplayNotEvaluatedError."""
        miss = first_miss(summary) if (summary := self.finish()) else None
        if miss and self.mode == "auto":
            raise ReplayNotEvaluatedError(miss)
        if miss or self._failure:
            raise ReplayMissError(miss or self._failure)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        summary = self.finish()
        # An agent that raised by itself has left recordings unused, and its own error says more.
        if error is None or (summary and first_miss(summary) and not isinstance(error, KeyboardInterrupt)):
            self.check()


def start_replay(
    name: str,
    *,
    mode: str | None = None,
    fixtures_dir: str | os.PathLike[str] | None = None,
    engine_path: str | None = None,
    no_live: bool = False,
    allow_unused: bool = False,
) -> ReplaySession:
    """Replays `fixtures_dir/NAME.attest.json` until the session finishes.

    In `auto` mode a call that is not in the fixture goes to the model, unless `no_live` is set or egress is blocked.
    """
    if (mode := resolve_mode(mode)) == "off":
        return ReplaySession(mode, None)
    try:
        path = fixture_path(Path(fixtures_dir or FOLDER), name)
    except FileProblem as problem:
        raise ReplayError(str(problem)) from None
    flags = {"--no-live": no_live or is_egress_guarded() or egress_block_requested(), "--allow-unused": allow_unused}
    arguments = ["replay", f"--fixture={path}", f"--mode={mode}", *filter(flags.get, flags)]
    served = ServedCommand(arguments, engine_path, ReplayError)
    served.stack.enter_context(placeholder_keys([path]))
    return ReplaySession(mode, served)
