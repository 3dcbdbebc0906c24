"""Stored runs. Each keeps the counts of its results' statuses, so that statistics cost the same in any store."""

import time
from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import astuple

from attestd.store.database import Transaction


class Counts(Struct, frozen=True, gc=False):
    passed: int = 0
    failed: int = 0
    errors: int = 0
    # Results with a review in force, and those of them whose status it changed.
    reviewed: int = 0
    corrected: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __neg__(self) -> "Counts":
        return Counts(*(-count for count in astuple(self)))


class RunFacts(Struct, gc=False):
    run_id: str
    source: str
    ran_at: float
    cost_usd: float = 0.0
    simulated: bool = False
    budget_exceeded: bool = False
    # These are empty where they are not known.
    project: str = ""
    # The folder or file that holds all of its tests. For `check`, the suite's file comes first.
    suite: str = ""
    branch: str = ""
    commit_id: str = ""


class Run(Struct, gc=False):
    seq: int
    facts: RunFacts
    counts: Counts


_COUNTS = Counts.__struct_fields__
_ADD_COUNTS = ", ".join(f"{name} = {name} + ?" for name in _COUNTS)
# A run with no result counted is hidden: its first recording is on its way in, or it was pruned.
_SHOWN = "passed + failed + errors > 0"
_SELECT = f"SELECT seq, {', '.join(RunFacts.__struct_fields__ + _COUNTS)} FROM result_runs WHERE owner = ? AND {_SHOWN}"


class RunTable:
    """One owner's runs, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self._db = db
        self._owner = owner

    def by_id(self, run_id: str) -> Run | None:
        return next(iter(self._select("AND run_id = ?", [storable(run_id)])), None)

    def by_seq(self, seq: int) -> Run | None:
        return next(iter(self._select("AND seq = ?", [seq])), None)

    def newest(self, limit: int, before: Run | None = None, project: str | None = None) -> list[Run]:
        older = "AND (ran_at, seq) < (?, ?)" if before else ""
        position = [before.facts.ran_at, before.seq] if before else []
        named = [] if project is None else [storable(project)]
        return self._select(
            f"{older} {'AND project = ?' * len(named)} ORDER BY ran_at DESC, seq DESC LIMIT ?",
            [*position, *named, limit],
        )

    def projects(self) -> list[str]:
        """In alphabetical order. It steps from each to the next, since DISTINCT would read every run."""
        found: list[str] = []
        while following := self._select(
            f"AND project {'>' if found else '>='} ? ORDER BY project LIMIT 1", found[-1:] or [""]
        ):
            found.append(following[0].facts.project)
        return found

    def totals(self, since: float | None = None) -> Counts:
        if since is None:
            found = self._db.query(f"SELECT {', '.join(_COUNTS)} FROM result_totals WHERE owner = ?", [self._owner])
        else:
            sums = ", ".join(f"coalesce(sum({name}), 0)" for name in _COUNTS)
            found = self._db.query(
                f"SELECT {sums} FROM result_runs WHERE owner = ? AND ran_at >= ?", [self._owner, since]
            )
        return Counts(*map(int, found[0])) if found else Counts()

    def join(self, facts: RunFacts) -> int:
        """Starts the run with this id, or adds to it. Returns its `seq`."""
        if earlier := self.by_id(facts.run_id):
            known = earlier.facts
            facts = RunFacts(
                facts.run_id,
                ", ".join(sorted({*known.source.split(", "), facts.source})),
                min(known.ran_at, facts.ran_at),
                known.cost_usd + facts.cost_usd,
                known.simulated or facts.simulated,
                known.budget_exceeded or facts.budget_exceeded,
                known.project or facts.project,
                common_folder(known.suite, facts.suite),
                known.branch or facts.branch,
                known.commit_id or facts.commit_id,
            )
        seq = self.place_for(facts.run_id)
        changing = ", ".join(f"{name} = ?" for name in (*RunFacts.__struct_fields__[1:], "stored_at"))
        flags = [int(facts.simulated), int(facts.budget_exceeded)]
        origin = map(storable, (facts.project, facts.suite, facts.branch, facts.commit_id))
        self._db.execute("INSERT INTO result_totals (owner) VALUES (?) ON CONFLICT DO NOTHING", [self._owner])
        self._db.execute(
            f"UPDATE result_runs SET {changing} WHERE seq = ?",
            [storable(facts.source), facts.ran_at, facts.cost_usd, *flags, *origin, time.time(), seq],
        )
        return seq

    def place_for(self, run_id: str) -> int:
        """The `seq` that the run has, or will have once it is joined."""
        key = [self._owner, storable(run_id)]
        while not (found := self._db.query("SELECT seq FROM result_runs WHERE owner = ? AND run_id = ?", key)):
            self._db.execute("INSERT INTO result_runs (owner, run_id) VALUES (?, ?)", key)
        return int(found[0][0])

    def count(self, seq: int, change: Counts) -> None:
        """Call it in the transaction that changes the run's results."""
        self._db.execute(f"UPDATE result_runs SET {_ADD_COUNTS} WHERE seq = ?", [*astuple(change), seq])
        self._db.execute(f"UPDATE result_totals SET {_ADD_COUNTS} WHERE owner = ?", [*astuple(change), self._owner])
        if change.reviewed > 0:
            self._db.execute("UPDATE result_runs SET ever_reviewed = 1 WHERE seq = ?", [seq])

    def holder_of(self, fingerprint: str, run_id: str | None) -> str | None:
        """The id of a run that has this recording: the one named, or any."""
        named = [] if run_id is None else [storable(run_id)]
        found = self._db.query(
            "SELECT run_id FROM result_recordings AS recording JOIN result_runs ON result_runs.seq = recording.run "
            f"WHERE recording.owner = ? AND fingerprint = ? {'AND run_id = ?' * len(named)} LIMIT 1",
            [self._owner, fingerprint, *named],
        )
        return found[0][0] if found else None

    def prune_one(self, keep: int, stored_before: float) -> bool:
        """Leaves to `sweep` one never-reviewed run that is too old, or not among the `keep` stored last."""
        expired = self._select("AND ever_reviewed = 0 AND stored_at < ? LIMIT 1", [stored_before]) or self._select(
            "AND ever_reviewed = 0 ORDER BY stored_at DESC, seq DESC LIMIT 1 OFFSET ?", [keep]
        )
        for run in expired:
            self.count(run.seq, -run.counts)
            self._db.execute(
                "UPDATE result_recordings SET fingerprint = NULL, written_at = 0 "
                "WHERE run = ? AND fingerprint IS NOT NULL",
                [run.seq],
            )
            self._db.execute("DELETE FROM results WHERE recording IS NULL AND run = ?", [run.seq])
            drop_if_empty(self._db, run.seq)
        return bool(expired)

    def _select(self, rest: str, values: Sequence[object]) -> list[Run]:
        return [
            Run(seq, RunFacts(run_id, source, ran_at, cost, bool(simulated), bool(over), *more[:4]), Counts(*more[4:]))
            for seq, run_id, source, ran_at, cost, simulated, over, *more in self._db.query(
                f"{_SELECT} {rest}", [self._owner, *values]
            )
        ]


def drop_if_empty(db: Transaction, seq: int) -> None:
    db.execute(
        f"DELETE FROM result_runs WHERE seq = ? AND NOT ({_SHOWN}) "
        "AND NOT EXISTS (SELECT 1 FROM result_recordings WHERE run = ?)",
        [seq, seq],
    )


def common_folder(one: str, other: str) -> str:
    if one == other:
        return one
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return "/".join(part for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def storable(text: str) -> str:
    """PostgreSQL's TEXT holds no NUL, and neither database takes half a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
