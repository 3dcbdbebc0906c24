"""A result as lines for a terminal."""

from collections.abc import Iterator, Sequence
from math import floor
from typing import get_args

from attestd.mutation.judging import Judged, Killer
from attestd.mutation.mutants import Group
from attestd.mutation.scoring import Result, Tally, tally
from attestd.wire.display import counted
from attestd.wire.values import encode

LANGUAGES = ("python", "typescript")


def lines_of(result: Result, most: int | None, language: str | None = None) -> Iterator[str]:
    """Lists at most that many survivors. With a `language`, its line of code stands in for each spec."""
    yield f"mutation score: {_summed_up(tally(result.mutants))}"
    yield from (f"  {group}: {_summed_up(counts)}" for group, counts in result.scores.items() if counts.generated)
    yield from _exclusions(result)
    if result.operators:
        yield ""
        yield from _table(result)
    order = get_args(Group)
    survivors = sorted((it for it in result.mutants if it.status == "survived"), key=lambda it: order.index(it.group))
    killers = {killer.mutant_id: killer for killer in result.survivors_suggestions}
    group = None
    for mutant in survivors[:most]:
        if group != (group := mutant.group):
            yield from ("", f"survivors ({group}):")
        yield from _survivor(mutant, killers.get(mutant.id), language)
    if most is not None and len(survivors) > most:
        yield f"  ... and {counted(len(survivors) - most, 'more survivor')}"


def _percent(score: float | None) -> str:
    """100% and 0% are never reached by rounding."""
    if score is None:
        return "n/a"
    return f"{min(max(floor(score * 100 + 0.5), score > 0), 100 - (score < 1)):d}%"


def _summed_up(counts: Tally) -> str:
    return f"{_percent(counts.score)} ({counts.killed} killed, {counts.survived} survived)"


def _exclusions(result: Result) -> Iterator[str]:
    excluded = result.excluded
    counts = {
        "mutants of runs on which no spec passes": excluded.mutants_no_applicable_specs,
        "specs that need a model or a plugin": result.skipped_specs,
        "runs that are labelled fail, or whose test did not pass": excluded.bad_runs,
        "calls in the sub-traces of fixtures": excluded.delegated_calls,
    }
    yield from (f"  left out: {what} ({count})" for what, count in counts.items() if count)


def _table(result: Result) -> Iterator[str]:
    rows: list[Sequence[object]] = [("operator", "generated", "killed", "survived", "n/a", "score")]
    rows += [[*list(counts.values())[:-1], _percent(counts["score"])] for counts in result.operators]
    for name, *figures in rows:
        yield f"{name!s:<20}" + "".join(f"{figure!s:>10}" for figure in figures)


def _survivor(mutant: Judged, killer: Killer | None, language: str | None) -> Iterator[str]:
    yield f"  {mutant.id}: {mutant.description}"
    if killer is None:
        yield "    no check was found that passes on the run and kills this"
    elif language:
        yield f"    kill with: {killer.code[language]}"
    else:
        yield f"    kill with: {killer.contract.type} {encode(killer.contract.spec).decode()}"
        yield from (f"      {killer.code[name]}" for name in LANGUAGES)
