"""The score of many runs."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import asdict

from attestd.approval.drafting import Choice
from attestd.gate.mutation import Basis
from attestd.mutation.good_run import GoodRun, Setting
from attestd.mutation.judging import OPERATORS, Judged, Killer, count_mutants, judge
from attestd.mutation.mutants import Group
from attestd.mutation.subjects import Subject
from attestd.pcg import Pcg
from attestd.traffic.quotations import MOST_FOUND, secrets_in_json
from attestd.wire.trace import Step
from attestd.wire.values import encode


class Options(NamedTuple):
    seed: int = 0
    # 0 is all of them.
    max_mutants: int = 0
    operators: Collection[str] = tuple(OPERATORS)
    choice: Choice | None = None
    secrets: Sequence[str] = ()


class Tally(Struct):
    generated: int
    killed: int
    survived: int
    no_applicable_specs: int
    score: float | None


class Excluded(Struct):
    skipped_specs: list[dict[str, Any]]
    mutants_no_applicable_specs: int
    # Runs that are labelled fail, or whose test did not pass.
    bad_runs: int = 0
    # In fixtures, whose sub-traces are not mutated.
    delegated_calls: int = 0


class Result(Struct):
    score: float | None
    scores: dict[str, Tally]
    seed: int
    fixtures: list[str]
    mutants: list[Judged]
    survivors_suggestions: list[Killer]
    skipped_specs: int
    applicable_specs: int
    operators: list[dict[str, Any]]
    excluded: Excluded
    # By which the gate knows the report that this score belongs to.
    measured_on: Basis | None = None


def tally(mutants: Iterable[Judged]) -> Tally:
    counts = Counter(mutant.status for mutant in mutants)
    killed, survived = counts["killed"], counts["survived"]
    score = killed / (killed + survived) if killed or survived else None
    return Tally(counts.total(), killed, survived, counts["no_applicable_specs"], score)


def sample(total: int, most: int, seed: int) -> list[int]:
    """The positions that upstream Attest would keep, in order."""
    positions, generator = list(range(total)), Pcg(seed)
    for k in range(min(most, total)):
        other = k + generator.next_integer() % (total - k)
        positions[k], positions[other] = positions[other], positions[k]
    return sorted(positions[:most])


def _here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def score(subjects: Sequence[Subject], options: Options, call: Callable[..., Any] = _here) -> Result:
    """The subjects' names differ. `call(function, *arguments)` does the work on one subject, as in a worker."""
    subjects = sorted(subjects, key=lambda subject: subject.name)
    known: dict[str | None, dict[str, Step]] = {subject.trace.agent_id: {} for subject in subjects}
    delegated = 0
    for subject in subjects:
        good = GoodRun(subject, Setting(options.choice))
        delegated += len(good.timeline.calls) - len(good.calls)
        for index in good.writes:
            known[subject.trace.agent_id].setdefault(good.timeline.names[index], good.timeline.steps[index])
    jobs = []
    for it in subjects:
        secrets = [*options.secrets, *secrets_in_json(encode(it.trace))[:MOST_FOUND]]
        jobs.append((it, Setting(options.choice, secrets, known[it.trace.agent_id]), options.operators))
    samples: Sequence[list[int] | None] = [None] * len(jobs)
    if options.max_mutants:
        samples = _shares([call(count_mutants, *job) for job in jobs], options)
    judgements = [call(judge, *job, share) for job, share in zip(jobs, samples, strict=True)]

    mutants = [mutant for each in judgements for mutant in each.mutants]
    by_operator = {name: tally(each for each in mutants if each.operator == name) for name in OPERATORS}
    skipped = Counter(key[1] for key in {it.key for each in subjects for it in each.candidates if not it.is_free})
    reasons = [{"reason": f"{kind} specs are not run", "specs": count} for kind, count in sorted(skipped.items())]
    whole = tally(mutants)
    return Result(
        whole.score,
        {group: tally(each for each in mutants if each.group == group) for group in get_args(Group)},
        options.seed,
        [subject.name for subject in subjects],
        mutants,
        [killer for each in judgements for killer in each.killers],
        skipped.total(),
        sum(each.applicable_specs for each in judgements),
        [{"operator": name, **asdict(counts)} for name, counts in by_operator.items() if counts.generated],
        Excluded(reasons, whole.no_applicable_specs, delegated_calls=delegated),
    )


def _shares(counts: list[int], options: Options) -> list[list[int]]:
    """For each subject, the positions of its mutants that are in the sample of them all."""
    kept = set(sample(sum(counts), options.max_mutants, options.seed))
    return [
        [n for n in range(count) if end - count + n in kept]
        for count, end in zip(counts, accumulate(counts), strict=True)
    ]
