"""The object behind the `attest_replay` fixture."""

import os

import pytest
from msgspec import Raw
from msgspec.json import encode

from attest._runner import outcomes
from attest._runner.attempt import Attempt
from attest._scope import Scope
from attest.exceptions import ReplayError, ReplayNotEvaluatedError
from attest.replay import ReplaySession, first_miss, start_replay
from attestd.traffic.fixture import FOLDER
from attestd.wire.messages import ReplayUse
from attestd.wire.report import ReplayTotals
from attestd.wire.rows import Row


class Replayer:
    def __init__(self, config: pytest.Config, scope: Scope, strict: bool) -> None:
        self._config, self._scope, self._strict = config, scope, strict

    def __call__(
        self,
        name: str,
        *,
        mode: str | None = None,
        fixtures_dir: str | os.PathLike[str] | None = None,
        engine_path: str | None = None,
        allow_unused: bool = False,
    ) -> ReplaySession:
        options = self._config.option
        session = start_replay(
            name,
            mode=mode or options.attest_replay,
            fixtures_dir=self._config.rootpath / (fixtures_dir or FOLDER),
            engine_path=engine_path or options.attest_engine,
            allow_unused=allow_unused,
        )
        self._scope.cleanups.append(lambda has_raised: self._finish(session, has_raised))
        return session

    def _finish(self, session: ReplaySession, has_raised: bool) -> None:
        if (summary := session.finish()) is None:
            return
        attempt, miss = Attempt.of(self._scope), first_miss(summary)
        counts = [getattr(summary, name) for name in ReplayTotals.__struct_fields__]
        attempt.replays.append(ReplayUse(summary.fixture, session.mode, *counts, miss))  # type: ignore[arg-type,call-arg]
        try:
            if miss or not has_raised:
                session.check()
        except ReplayNotEvaluatedError as error:
            row = Row(f"replay_{summary.fixture}", "not_evaluated", 0.0, str(error), 0.0, 0, reason="replay_miss")
            attempt.body.batches.append({"rows": Raw(encode([row]))})
            ending = outcomes.outcome_exception(f"not evaluated: replay_miss ({error})", is_skip=not self._strict)
            self._scope.stops.append(ending)
            raise ending from None
        except ReplayError as error:
            self._scope.stops.append(ending := outcomes.outcome_exception(str(error), is_skip=False))
            raise ending from None
