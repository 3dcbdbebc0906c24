"""A baseline: a report's rows folded to one entry an assertion, and a tally for each case.

The store and exported files hold the same JSON.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from math import fsum
from operator import attrgetter
from pathlib import Path
from typing import Final, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from attestd.files import FileProblem, read_bytes
from attestd.gate.case_results import Tally, cases_of
from attestd.gate.cases import set_minimums
from attestd.gate.json_input import parse_json
from attestd.identity import respelt
from attestd.store.baselines import Baselines, Overview
from attestd.wire.display import clip, did_you_mean, excerpt
from attestd.wire.messages import Fraction
from attestd.wire.report import AssertionId, Count, Report, Score
from attestd.wire.rows import Amount, Row, Status

T = TypeVar("T")

RANK: Final = {"not_evaluated": 0, "pass": 1, "soft_fail": 2, "hard_fail": 3}
_MAX_TAG_CHARACTERS = 256

Outcome = Literal["not_evaluated", "pass", "missing_evidence", "soft_fail", "hard_fail"]


class BaselineError(Exception):
    """A baseline cannot be made, found or compared. The message says what to do."""


class Entry(Struct, gc=False, forbid_unknown_fields=True):
    assertion_id: AssertionId
    status: Status
    type: str = ""
    scope_id: str = ""
    spec_hash: str = ""
    score: Score = 0.0
    cost: Amount = 0.0
    duration_ms: Count = 0
    passes: Count = 0
    evaluated: Count = 0
    not_evaluated: Count = 0
    # For the rows of `check`: the outcomes of each record, which are several if records share an identity.
    records: dict[str, list[Outcome]] | UnsetType = UNSET
    # Absent if its rows have different specs, as the records of `check` may.
    label: str | UnsetType = UNSET

    @property
    def title(self) -> str:
        """In words, unless a person chose its id."""
        if not self.assertion_id.startswith("a2_"):
            return self.assertion_id
        check = self.label or f"{self.type} check {self.assertion_id}".lstrip()
        return f"{self.scope_id}: {check}" if self.scope_id else check

    @property
    def runs(self) -> int:
        return self.evaluated + self.not_evaluated

    @property
    def failed(self) -> bool:
        return self.status in ("soft_fail", "hard_fail")

    def count_run(self, status: str) -> None:
        if status == "not_evaluated":
            self.not_evaluated += 1
        else:
            self.evaluated += 1
            self.passes += status == "pass"


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Baseline(Struct, kw_only=True, forbid_unknown_fields=True):
    baseline_version: Literal[1] = 1
    tag: str
    pinned_at: datetime = msgspec.field(default_factory=_now)
    id_scheme: Literal[1, 2]
    effect_world_excluded: bool = False
    # Of each set of cases from a file, so that lowering one is shown like a loosened check.
    min_pass_rates: dict[str, Fraction] | UnsetType = UNSET
    entries: list[Entry]
    cases: dict[str, Tally] | UnsetType = UNSET

    def tallies(self) -> dict[str, Tally]:
        """Without `cases`, a case passed as often as its worst assertion did, and the agent's figures are unknown."""
        if self.cases is not UNSET:
            return self.cases
        found: dict[str, list[Tally]] = defaultdict(list)
        for entry in self.entries:
            for name, outcomes in (entry.records or {}).items():
                passes = outcomes.count("pass") + outcomes.count("soft_fail")
                found[name].append(Tally(passes, passes + outcomes.count("hard_fail")))
            if not entry.records:
                passes = entry.passes if entry.status == "hard_fail" else entry.evaluated
                found[entry.scope_id].append(Tally(passes, entry.evaluated))
        return {name: min(own, key=lambda it: (it.passes - it.runs, it.runs)) for name, own in found.items()}


def spelt_like(baseline: Baseline, report: Report) -> Baseline:
    """With the report's names for its tests, since the two may differ in which secrets were taken out of them."""
    own = {name for entry in baseline.entries for name in entry.records or [entry.scope_id]}
    names = {row.record or row.scope_id or "" for row in report.results}
    names |= {test.test_id for test in report.tests if not test.assertion_ids}
    if not (
        spelt := respelt(
            own.union(baseline.cases or (), baseline.min_pass_rates or ()), names.union(set_minimums(report))
        )
    ):
        return baseline

    def keys(named: dict[str, T] | UnsetType) -> dict[str, T] | UnsetType:
        return named if named is UNSET else {spelt.get(name, name): value for name, value in named.items()}

    entries = [
        replace(it, scope_id=spelt.get(it.scope_id, it.scope_id), records=keys(it.records)) for it in baseline.entries
    ]
    return replace(baseline, entries=entries, cases=keys(baseline.cases), min_pass_rates=keys(baseline.min_pass_rates))


def outcome_of(row: Row) -> Outcome:
    is_unproven = row.status == "not_evaluated" and row.reason == "missing_evidence"
    return "missing_evidence" if is_unproven else row.status


def fold(rows: Iterable[Row]) -> dict[str, Entry]:
    """One entry for each id: the worst status, the mean evaluated score, and the sum of the rest."""
    entries: dict[str, Entry] = {}
    for row in rows:
        status = row.status
        entry = entries.get(row.assertion_id)
        if entry is None:
            entry = Entry(row.assertion_id, status, row.type or "", row.scope_id or "", row.spec_hash or "")
            entries[row.assertion_id], entry.label = entry, row.label or UNSET
        elif RANK[status] > RANK[entry.status]:
            entry.status = status
        if row.record is not None and row.spec_hash != entry.spec_hash:
            entry.label = UNSET
        entry.count_run(status)
        if row.record is not None:
            entry.records = entry.records or {}
            entry.records.setdefault(row.record, []).append(outcome_of(row))
        entry.cost += row.cost
        entry.duration_ms += row.duration_ms
        if row.score and status != "not_evaluated":
            entry.score += row.score
    for entry in entries.values():
        if entry.evaluated > 1:
            entry.score /= entry.evaluated
        if entry.records:  # so that reordering the records changes no exported file
            entry.records = {name: sorted(outcomes) for name, outcomes in sorted(entry.records.items())}
    return entries


def from_report(tag: str, report: Report) -> Baseline:
    if not report.results:
        raise BaselineError("the report has no assertion results, so there is nothing to pin")
    return Baseline(
        tag=tag,
        id_scheme=report.id_scheme,
        effect_world_excluded=report.effect_world_excluded,
        min_pass_rates=set_minimums(report) or UNSET,
        entries=list(fold(report.results).values()),
        cases={name: case.tally() for name, case in sorted(cases_of(report).items()) if case.counts},
    )


def pin(baselines: Baselines, baseline: Baseline) -> Overview:
    statuses = Counter(entry.status for entry in baseline.entries)
    overview = Overview(
        tag=checked_tag(baseline.tag),
        assertion_count=len(baseline.entries),
        passed=statuses["pass"],
        soft_failed=statuses["soft_fail"],
        hard_failed=statuses["hard_fail"],
        total_cost=fsum(entry.cost for entry in baseline.entries),
        total_duration_ms=sum(entry.duration_ms for entry in baseline.entries),
        pinned_at=msgspec.to_builtins(baseline.pinned_at),
    )
    baselines.replace(overview, msgspec.json.encode(baseline))
    return overview


def pinned(baselines: Baselines, tag: str) -> Baseline:
    document = baselines.document(checked_tag(tag))
    if document is None:
        tags = [overview.tag for overview in baselines.overviews()]
        raise BaselineError(f'no baseline pinned with tag "{tag}"{did_you_mean(tag, tags)}')
    return parse_json(document, Baseline, f'the stored baseline "{tag}"', "baseline", opaque=["entries", "cases"])


def checked_tag(tag: str) -> str:
    if not (tag.strip() and tag.isprintable() and len(tag) <= _MAX_TAG_CHARACTERS):
        raise BaselineError(f"a tag is 1 to {_MAX_TAG_CHARACTERS} printable characters, not {clip(ascii(tag), 60)}")
    return tag


def by_id(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=attrgetter("assertion_id"))


def exported(baseline: Baseline) -> bytes:
    """JSON with one entry or case a line, in id order, so that a diff shows just those that changed."""
    encode, between = msgspec.json.encode, b",\n    "
    header = msgspec.json.format(encode(replace(baseline, entries=[], cases=UNSET)), indent=2)
    text = header.removesuffix(b"]\n}") + b"\n    " + between.join(map(encode, by_id(baseline.entries))) + b"\n  ]"
    if baseline.cases:
        cases = between.join(b"%b: %b" % (encode(name), encode(tally)) for name, tally in baseline.cases.items())
        text += b',\n  "cases": {\n    ' + cases + b"\n  }"
    return text + b"\n}\n"


def read_exported(path: Path) -> Baseline:
    """People edit and merge these files, so the entries are checked against each other too."""
    baseline = parse_json(read_bytes(path), Baseline, path, "baseline")
    if not baseline.entries:
        raise FileProblem(f"{path}: has no entries")
    seen: set[str] = set()
    for entry in baseline.entries:
        if entry.assertion_id in seen:
            raise _bad_entry(path, entry, "has more than one entry")
        seen.add(entry.assertion_id)
        if not entry.runs and not entry.passes:
            entry.count_run(entry.status)
        if entry.passes > entry.evaluated:
            raise _bad_entry(path, entry, "has more passes than evaluated runs")
        unevaluated = entry.status == "not_evaluated"
        if entry.failed != (entry.passes < entry.evaluated) or unevaluated != (entry.evaluated == 0):
            raise _bad_entry(path, entry, f"is {entry.status}, but {entry.passes} of {entry.evaluated} runs passed")
    return baseline


def _bad_entry(path: Path, entry: Entry, problem: str) -> FileProblem:
    return FileProblem(f"{path}: assertion {excerpt(entry.assertion_id)} {problem}")
