"""A test's watch with its fixture, which also keeps what judges and embedding models said about the run."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from attestd.traces.traffic.layout import NO_TRAFFIC
from attestd.traffic.fixture import VERSION, Fixture
from attestd.traffic.watch import RecordMode, Watch
from attestd.wire.messages import ReplayUse
from attestd.wire.trace import Gap


class KeptRun:
    def __init__(
        self,
        name: str,
        mode: RecordMode,
        old: Fixture | None,
        secrets: Iterable[str],
        allow_unused: bool,
        rerecord: str | None,
    ) -> None:
        """Raises UnusableRecording."""
        self.watch = Watch(name, record=mode, fixture=old, secrets=secrets, allow_unused=allow_unused, remedy=rerecord)
        self._old = old
        # What the file holds, once that is this run.
        self._stored = old if self.watch.is_replaying else None
        self._new_answers: dict[str, Any] = {}

    @property
    def answers(self) -> dict[str, Any]:
        """For `evaluate_batch`. A new recording asks its judges again."""
        return self._stored.answers if self._stored and self.watch.is_replaying else {}

    def finish(self, gaps: Iterable[Gap], agent_id: str | None) -> Fixture | None:
        """The fixture to store, or None if the file is to stay as it is. Raises UnusableRecording."""
        if not self.watch.is_recording:
            return None
        for gap in [*gaps, *([] if self.watch.summary().live else [NO_TRAFFIC])]:
            self.watch.note_problem(f"{gap.cause}. {gap.remedy}")
        new = self.watch.new_fixture(agent_id=agent_id)
        self._stored = new or self._old
        return self.with_answers({}) or new

    def with_answers(self, answers: Mapping[str, Any]) -> Fixture | None:
        """The fixture to store, or None if it holds these already, or the run is not recorded yet."""
        for key, given in answers.items():
            answer = self.watch.redactor.value(given)
            # Two texts that differ only in an id or a time share a key. The lower score cannot pass the worse one.
            self._new_answers[key] = min(self._new_answers.get(key, answer), answer, key=_score)
        if self._stored is None or (merged := self._stored.answers | self._new_answers) == self._stored.answers:
            return None
        self._stored = replace(self._stored, fixture_version=VERSION, answers=merged)
        return self._stored

    def with_others_answers(self, fixture: Fixture, on_disk: Fixture) -> Fixture:
        """Adds the answers that were written since this run began, as by another worker whose tests share it."""
        before = self._old.answers if self._old else {}
        added = {key: answer for key, answer in on_disk.answers.items() if answer != before.get(key)}
        return replace(fixture, answers=fixture.answers | added | self._new_answers)

    def use(self) -> ReplayUse:
        summary = self.watch.summary()
        miss = next((record.message for record in summary.records if record.outcome == "miss"), None)
        counts = summary.replayed, summary.live, summary.misses, summary.live_cost_usd, summary.unpriced_live_calls
        return ReplayUse(self.watch.name, "strict", *counts, miss)


def _score(answer: Any) -> float:
    score = answer.get("score") if isinstance(answer, dict) else None
    return score if isinstance(score, int | float) else 0
