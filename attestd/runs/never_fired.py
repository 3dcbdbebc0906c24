"""Finds the rules that passed everywhere in a run only because they had nothing to judge."""

from collections.abc import Sequence

from msgspec import Struct

from attestd.wire.display import printable
from attestd.wire.rows import Row

_MOST_SHOWN = 20


class IdleRule(Struct):
    label: str
    explanation: str
    # The first test or assertion that had it, and how many rows it has.
    place: str
    rows: int = 1


class NeverFired(Struct):
    """Of some of a run's rows. A rule is known by its spec's hash, so one that many tests share counts once."""

    idle: dict[str | None, IdleRule] = {}
    # The rules that judged something, or may have.
    fired: set[str | None] = set()

    def note(self, rows: Sequence[Row], test_id: str = "") -> None:
        self.fired.update([row.spec_hash for row in rows if not row.vacuous])
        for row in [row for row in rows if row.vacuous]:
            self._count(row.spec_hash, IdleRule(row.label or "", row.explanation, test_id or row.assertion_id))

    def add(self, other: "NeverFired") -> None:
        self.fired |= other.fired
        for key, rule in other.idle.items():
            self._count(key, rule)

    def _count(self, key: str | None, rule: IdleRule) -> None:
        if (known := self.idle.setdefault(key, rule)) is not rule:
            known.rows += rule.rows

    def rules(self) -> list[IdleRule]:
        return [rule for key, rule in self.idle.items() if key not in self.fired]


def lines_about(rules: Sequence[IdleRule]) -> list[str]:
    lines = [
        printable(f"{rule.place}: {rule.label}: {rule.explanation}" + f" ({rule.rows}×)" * (rule.rows > 1))
        for rule in rules[:_MOST_SHOWN]
    ]
    if len(rules) > _MOST_SHOWN:
        lines.append(f"... and {len(rules) - _MOST_SHOWN} more")
    return (
        [*lines, "  hint: Check each rule's spelling, or add a run that gives it something to judge."] if rules else []
    )
