"""Stored test results. What a status means is `attestd.results`'s business."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from attestd.identity import hash_of
from attestd.store.database import Transaction, chunks, insert_many, placeholders
from attestd.store.long_write import SLICE_ROWS
from attestd.store.result_runs import Run, storable

# The most results that one question reads without an index, so that it costs the same in any store.
MOST_EXAMINED = 50_000
_NOT_PASSED = f"FROM shown_results WHERE run = ? AND status IN ('Fail', 'Error') LIMIT {MOST_EXAMINED}"
# Pass sorts last, so this is Pass only if each of the test's results in the run is.
_WORST = "(SELECT status FROM shown_results WHERE run = ? AND test_key = one.test_key ORDER BY status LIMIT 1)"
_CHANGED = {
    "broken": f"SELECT id FROM (SELECT id, test_key {_NOT_PASSED}) AS one WHERE {_WORST} = 'Pass'",
    "fixed": "SELECT id FROM shown_results WHERE run = ? AND test_key IN (SELECT test_key FROM "
    f"(SELECT test_key {_NOT_PASSED}) AS one WHERE {_WORST} = 'Pass')",
}


class Entry(Struct, array_like=True, gc=False):
    test_key: str
    # With its reviews applied, and without.
    status: str
    original_status: str
    test_id: str
    name: str
    file: str
    line: int
    # Both are JSON.
    test_metrics: bytes
    annex: bytes
    # The test and its rows as a report has them, in deflated JSON. None for a result of the API or of format 1.
    reported: bytes | None = None
    # As `result_terms.terms_of` gives them.
    reviewed: int = 0
    problems: str = ""
    names: str = ""
    words: str = ""


class Stored(Struct, gc=False):
    id: int
    run: int
    run_id: str
    recording: int | None
    ran_at: float
    project: str
    entry: Entry


class Sighting(Struct, gc=False):
    """What flakiness needs of a result. Its `status` is the original one."""

    id: int
    test_key: str
    status: str
    ran_at: float
    test_id: str
    project: str
    recording: int | None
    test_metrics: bytes


class Namesake(Struct, gc=False):
    id: int
    test_key: str
    recording: int | None
    status: str
    annex: bytes


class Where(Struct, frozen=True):
    """Which results. What is None or empty asks nothing."""

    run: int | None = None
    status: str | None = None
    test_key: str | None = None
    reviewed: bool | None = None
    project: str | None = None
    name: str = ""
    text: str = ""
    # The title of something that did not pass.
    problem: str = ""
    # "broken" or "fixed", and the run that `run` is held against.
    change: tuple[str, int] | None = None


def key_of(name: str) -> str:
    """A short stand-in for a name of any length, for indexes and addresses."""
    return hash_of(storable(name))


class ResultTable:
    """One owner's results, inside one transaction."""

    def __init__(self, db: Transaction, owner: str) -> None:
        self._db = db
        self._owner = owner

    def add(self, run: int, recording: int | None, ran_at: float, project: str, entries: Iterable[Entry]) -> None:
        columns = ("owner", "run", "recording", "ran_at", "project", *Entry.__struct_fields__)
        shared = (self._owner, run, recording, ran_at, project)
        insert_many(self._db, "results", columns, (shared + astuple(entry) for entry in entries))

    def replace(self, result_id: int, entry: Entry) -> None:
        assignments = ", ".join(f"{name} = ?" for name in Entry.__struct_fields__)
        self._db.execute(f"UPDATE results SET {assignments} WHERE id = ?", [*astuple(entry), result_id])

    def namesakes(self, run: int, recording: int, project: str) -> list[Namesake]:
        """The run's results of each test that is both in this recording and in another: by test, oldest first."""
        if not self._db.query("SELECT 1 FROM result_recordings WHERE run = ? AND seq <> ? LIMIT 1", [run, recording]):
            return []
        tests = "SELECT test_key FROM shown_results WHERE run = ? AND recording"
        found = self._db.query(
            f"SELECT {', '.join(Namesake.__struct_fields__)} FROM shown_results WHERE run = ? AND project IN (?, '') "
            f"AND test_key IN ({tests} = ? INTERSECT {tests} <> ?) ORDER BY test_key, ran_at, id",
            [run, project, *[run, recording] * 2],
        )
        return [Namesake(*columns) for columns in found]

    def delete(self, ids: list[int]) -> None:
        for some in chunks(ids, SLICE_ROWS):
            self._db.execute(f"DELETE FROM results WHERE id IN {placeholders(len(some))}", some)

    def get(self, result_id: int) -> Stored | None:
        return next(iter(self._load([result_id])), None)

    def find(
        self, where: Where, limit: int, before: int | None = None, after: int | None = None
    ) -> tuple[list[Stored], int | None]:
        """Newest first, or with `after` oldest first. Also gives the id to go on from, unless nothing is left.

        A search that no index answers stops after MOST_EXAMINED results, and so may find few although more are left.
        """
        asked = {"run = ?": where.run, "status = ?": where.status, "test_key = ?": where.test_key}
        asked |= {"id < ?": before, "id > ?": after}
        indexed: dict[str, list[object]] = {sql: [value] for sql, value in asked.items() if value is not None}
        # A run is its owner's. The index that starts with the owner is of use for one test only, and `||` hides it.
        if where.run is None:
            indexed["owner = ?" if where.test_key else "owner || '' = ?"] = [self._owner]
        if where.reviewed:
            indexed["reviewed = 1"] = []
        if where.change and where.run:
            indexed[f"id IN ({_CHANGED[where.change[0]]})"] = _changed_values(where.run, *where.change)
        order = f"ORDER BY id {'DESC' if after is None else 'ASC'}"
        last = None
        if (unindexed := _unindexed(where)) and (
            edge := self._ids(indexed, f"{order} LIMIT 2 OFFSET {MOST_EXAMINED - 1}")
        )[1:]:
            last = edge[0]
            indexed["id >= ?" if after is None else "id <= ?"] = [last]
        ids = self._ids(indexed | unindexed, f"{order} LIMIT {limit + 1}")
        return self._load(ids[:limit]), ids[limit - 1] if len(ids) > limit else last

    def changed(self, run: int, change: str, earlier_run: int) -> set[int]:
        """The ids of the run's results that are "broken" or "fixed"."""
        return {found for (found,) in self._db.query(_CHANGED[change], _changed_values(run, change, earlier_run))}

    def problems(self, run: int) -> Counter[str]:
        """How many of the run's results have each problem."""
        counts: Counter[str] = Counter()
        for titles, count in self._db.query(
            f"SELECT problems, count(*) FROM (SELECT problems {_NOT_PASSED}) AS one GROUP BY problems", [run]
        ):
            counts.update(dict.fromkeys(filter(None, titles.split("\n")), count))
        return counts

    def share_a_test(self, run: int, other: int) -> bool:
        some = f"SELECT test_key FROM shown_results WHERE run = ? LIMIT {SLICE_ROWS}"
        return bool(self._ids({f"run = ? AND test_key IN ({some})": [other, run]}, "LIMIT 1"))

    def history(self, project: str | None, test_key: str, limit: int, until: Stored | None = None) -> list[Stored]:
        """One test's latest results, oldest first. Those without a project count for every project."""
        conditions: dict[str, list[object]] = {"owner = ? AND test_key = ?": [self._owner, test_key]}
        if project is not None:
            conditions["project IN (?, '')"] = [project]
        if until:
            conditions["(ran_at, id) < (?, ?)"] = [until.ran_at, until.id]
        return self._load(self._ids(conditions, f"ORDER BY ran_at DESC, id DESC LIMIT {limit}")[::-1])

    def of_tests_that_failed_and_passed(self, runs: Sequence[Run], most_tests: int) -> list[Sighting]:
        """Since the earliest of these runs, and before any review. Oldest first."""
        if not runs:
            return []
        period, seqs = [self._owner, min(run.facts.ran_at for run in runs)], [run.seq for run in runs]
        in_runs = f"run IN {placeholders(len(runs))}"
        failed = f"SELECT id, test_key FROM shown_results WHERE original_status = 'Fail' AND {in_runs}"
        found = self._db.query(
            "SELECT id, test_key, original_status, ran_at, test_id, project, recording, test_metrics "
            "FROM shown_results WHERE owner = ? AND ran_at >= ? AND test_key IN (SELECT test_key FROM "
            f"({failed} AND status = 'Fail' UNION {failed} AND reviewed = 1) AS one GROUP BY test_key HAVING EXISTS "
            "(SELECT 1 FROM shown_results WHERE owner = ? AND ran_at >= ? AND test_key = one.test_key "
            "AND original_status = 'Pass') ORDER BY count(*) DESC, max(id) DESC LIMIT ?) ORDER BY ran_at, id",
            [*period, *seqs, *seqs, *period, most_tests],
        )
        return [Sighting(*columns) for columns in found]

    def _ids(self, conditions: dict[str, list[object]], rest: str) -> list[int]:
        values = [value for some in conditions.values() for value in some]
        found = self._db.query(f"SELECT id FROM shown_results WHERE {' AND '.join(conditions)} {rest}", values)
        return [result_id for (result_id,) in found]

    def _load(self, ids: Sequence[int]) -> list[Stored]:
        if not ids:
            return []
        # By id alone: given a join or the owner as well, SQLite may walk every run or every result instead.
        found = self._db.query(
            "SELECT owner, id, run, (SELECT run_id FROM result_runs WHERE seq = run), recording, ran_at, project, "
            f"{', '.join(Entry.__struct_fields__)} FROM shown_results WHERE id IN {placeholders(len(ids))}",
            ids,
        )
        by_id = {
            result_id: Stored(result_id, run, run_id, recording, ran_at, project, Entry(*entry))
            for owner, result_id, run, run_id, recording, ran_at, project, *entry in found
            if owner == self._owner
        }
        return [by_id[result_id] for result_id in ids if result_id in by_id]


def _changed_values(run: int, change: str, earlier_run: int) -> list[object]:
    return [run, earlier_run] if change == "broken" else [run, earlier_run, run]


def _unindexed(where: Where) -> dict[str, list[object]]:
    """`replace` finds a text alike in both databases, which LIKE does not."""
    conditions: dict[str, list[object]] = {}
    if where.reviewed is False:
        conditions["reviewed = 0"] = []
    if where.project is not None:
        conditions["project = ?"] = [storable(where.project)]
    if where.problem:
        conditions["replace(problems, ?, '') <> problems"] = [f"\n{storable(where.problem)}\n"]
    if where.text:
        conditions["replace(names || words, ?, '') <> names || words"] = [storable(where.text).casefold()]
    if where.name:
        conditions["replace(names, ?, '') <> names"] = [storable(where.name).casefold()]
    return conditions
