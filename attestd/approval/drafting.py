"""The `calls_match` spec that pins what some good runs of one task wrote.

Each further run is paired with the calls so far. A call that fits one changes nothing. One that resembles a call that
is left opens the values in which they differ. A call that only some runs make becomes optional.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple, Self

from attestd import core
from attestd.approval.ordering import predecessors
from attestd.approval.varying import Marker, without_secrets
from attestd.checks.argument_kinds import last_word, vocabulary, words_of
from attestd.checks.call_patterns import ANY, NEW, Comparer, new_mark
from attestd.checks.calls_match import CallsMatch
from attestd.checks.completeness import incomplete
from attestd.checks.timeline import Timeline
from attestd.checks.writes import Basis, Effect, Effects, annotated_effects, guess
from attestd.wire.display import clip
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import encode, identity, raw

Call = dict[str, Any]

# Lists whose order is part of what they say.
_SEQUENCES = vocabulary(
    "actions args arguments argv cells cmd columns command commands edits keys legs lines operations order ordered "
    "params parameters path points priority queue ranking route rows segments sequence sort steps stops tracks values "
    "waypoints"
)
_ORDERS = vocabulary("arrange rank reorder sort")
_MOST_RIVALS = 50


class CannotApprove(ValueError):
    """The message is for the user."""


class Choice(NamedTuple):
    """The tools that the user has named."""

    writes: Sequence[str] = ()
    reads: Sequence[str] = ()

    @classmethod
    def of_only(cls, writes: Sequence[str], traces: Iterable[Trace]) -> Self:
        """These write, and no other tool that the runs show. Raises CannotApprove for a misspelt name."""
        used, others = set[str](), set[str]()
        for trace in traces:
            run = Timeline.of(trace).as_named(writes)
            effects = Effects(run)
            used.update(run.calls_by_tool)
            others.update(run.names[i] for i in run.calls if effects.of(i).writes or effects.of(i).basis == "command")
        others -= {*writes}
        for name in writes:
            if name not in used and (near := get_close_matches(name[:100], sorted(others), 1, 0.9)):
                raise CannotApprove(
                    f"no run calls {clip(name, 100)} (did you mean '{near[0]}'?); if both write, name both"
                )
        return cls(list(dict.fromkeys(writes)), sorted(others))


class Draft(NamedTuple):
    spec: dict[str, Any]
    # How each tool's effect was decided.
    bases: dict[str, Basis]


def flaw_of(trace: Trace, choice: Choice) -> str | None:
    """Why the record cannot show all that the run wrote."""
    run = Timeline.of(trace).as_named([*choice.writes, *choice.reads])
    if finding := run.doubt or (run.gap and incomplete(run.gap.gap, run.gap.path)):
        return f"{finding.explanation}. {finding.hint}"
    effects = Effects(run, *choice)
    for index in run.calls:
        args = run.payload(index, "args")
        if (
            (not isinstance(args, dict) or "raw_arguments" in args)
            and effects.of(index).writes
            and not effects.failed(index)
        ):
            return (
                f"the args of {clip(run.names[index], 100)} at step {run.number(index)} were not recorded as an object"
            )
    return None


def draft_writes(traces: Sequence[Trace], choice: Choice, secrets: Iterable[str] = ()) -> Draft:
    """The traces have passed `validate_trace`. Raises CannotApprove if one is incomplete."""
    if flaw := next(filter(None, (flaw_of(trace, choice) for trace in traces)), None):
        raise CannotApprove(flaw)
    runs = [Timeline.of(trace).as_named([*choice.writes, *choice.reads]) for trace in traces]
    tools = _effects_by_tool(runs, choice)
    listed = {name: effect.writes for name, effect in tools.items() if effect.basis not in ("command", "free text")}
    writes, reads = (sorted(name for name in listed if listed[name] is wanted) for wanted in (True, False))
    unknown = {name for name in writes if tools[name].basis == "unknown"}
    made = [list(Marker(run, Effects(run, writes, reads), unknown).writes()) for run in runs]
    any_order = sorted({name for calls in made for call in calls for name in _unordered_lists(call)})
    calls = _numbered(made[0], made[0])
    for others in made[1:]:
        calls = _shared_calls(calls, _numbered(others, made[0]), Comparer("meaningful", any_order))
    every_args = (run.payload(index, "args") for run in runs for index in run.calls)
    spec = {"check": "calls_match", "args_match": "meaningful", "writes": writes, "reads": reads}
    spec |= {"any_order": any_order} if any_order else {}
    bases = {name: effect.basis for name, effect in tools.items()}
    return Draft(_with_order({**spec, "calls": without_secrets(calls, every_args, secrets)}, runs), bases)


def _with_order(spec: dict[str, Any], runs: Sequence[Timeline]) -> dict[str, Any]:
    """The check itself pairs the calls with each run's steps, so that the good runs keep the order that is pinned."""
    if len(calls := spec["calls"]) < 2:
        return spec
    check = CallsMatch.model_validate({key: value for key, value in spec.items() if key != "check"})
    for position, earlier in predecessors(calls, [*map(check.places, runs)]).items():
        calls[position]["after"] = [each + 1 for each in earlier]
    return spec


def rows_of(specs: Sequence[dict[str, Any]], trace: Trace) -> list[Row]:
    """One row for each of these `trace` specs, in their order."""
    return core.evaluate(trace, core.compile([Assertion(str(n), "trace", raw(spec)) for n, spec in enumerate(specs)]))


def _effects_by_tool(runs: Sequence[Timeline], choice: Choice) -> dict[str, Effect]:
    """A tool writes if any of its calls does."""
    found: dict[str, Effect] = {}
    for run in runs:
        effects = Effects(run)
        for index in run.calls:
            effect, known = effects.of(index), found.get(run.names[index])
            if known is None or _weight(effect) > _weight(known):
                found[run.names[index]] = effect
        # A later run's record may lack the annotations.
        offered = annotated_effects(run).items()
        found |= {
            name: Effect(it, "annotation")
            for name, it in offered
            if name not in found and it != guess(name, None).writes
        }
    for name, writes in (dict.fromkeys(choice.reads, False) | dict.fromkeys(choice.writes, True)).items():
        if (
            (known := found.get(name)) is None
            or known.writes != writes
            or known.basis in ("command", "free text", "unknown")
        ):
            found[name] = Effect(writes, "user")
    return found


def _weight(effect: Effect) -> tuple[bool, ...]:
    return effect.basis == "annotation", effect.basis == "command", effect.writes


def _unordered_lists(call: Call) -> Iterator[str]:
    """The names of the lists that are sets of things: passengers and item ids, but no route or coordinates."""
    waiting = [("", call["args"])] if _ORDERS.isdisjoint(words_of(call["tool"])) else []
    for name, value in waiting:
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [("", item) for item in value]
            are_things = last_word(name) == "ids" or all(isinstance(item, str | dict) for item in value)
            if name and len(value) > 1 and are_things and last_word(name) not in _SEQUENCES:
                yield name


def _numbered(calls: list[Call], first: list[Call]) -> list[Call]:
    """With `{{new N}}` counting the `first` run's calls. A number stays only if its tool wrote several times."""

    def marked(value: Any, mark: Callable[[int], str]) -> Any:
        if isinstance(value, dict):
            return {name: marked(member, mark) for name, member in value.items()}
        if isinstance(value, list):
            return [marked(item, mark) for item in value]
        return mark(number) if (number := new_mark(value)) and number <= len(calls) else value

    def key(call: Call) -> Hashable:
        return call["tool"], identity(marked(call["args"], lambda _: NEW))

    def renumbered(number: int) -> str:
        maker = calls[number - 1]
        place = uses[maker["tool"]] > 1 and places.get(key(maker))
        return f"{{{{new {place}}}}}" if place else NEW

    places = {key(call): number for number, call in reversed([*enumerate(first, 1)])}
    uses = Counter(call["tool"] for call in first)
    return [call | {"args": marked(call["args"], renumbered)} for call in calls]


def _shared_calls(calls: list[Call], others: list[Call], comparer: Comparer) -> list[Call]:
    def key(call: Call) -> Hashable:
        return call["tool"], identity(call["args"])

    # Equal calls are paired first, so that the search for the nearest one has little left to do.
    unmatched, left = Counter(map(key, others)), dict[str, list[int]]()
    for position, call in sorted(enumerate(calls), key=lambda pair: "optional" in pair[1]):
        if unmatched[key(call)] > 0:
            unmatched[key(call)] -= 1
        else:
            left.setdefault(call["tool"], []).append(position)
    shared, novel = list(calls), []
    for call in others:
        if unmatched[key(call)] > 0:
            unmatched[key(call)] -= 1
            rivals = islice(left.get(call["tool"], ()), _MOST_RIVALS)
            if (fitting := next((n for n in rivals if comparer.fits(calls[n]["args"], call["args"])), None)) is None:
                novel.append(call)
            else:
                left[call["tool"]].remove(fitting)
    for call in novel:
        rivals = islice((n for n in left.get(call["tool"], ()) if "optional" not in calls[n]), _MOST_RIVALS)
        if distances := {n: len([*comparer.differences(calls[n]["args"], call["args"])]) for n in rivals}:
            left[call["tool"]].remove(nearest := min(distances, key=distances.__getitem__))
            shared[nearest] = call | {"args": _shared(calls[nearest]["args"], call["args"], comparer)}
        else:
            shared.append(call | {"optional": True})
    for position in (position for positions in left.values() for position in positions):
        shared[position] = calls[position] | {"optional": True}
    return shared


def _shared(one: Any, other: Any, comparer: Comparer, name: str = "") -> Any:
    if comparer.fits(one, other, (name,)):
        return one
    if new_mark(one) is not None and new_mark(other) is not None:
        return NEW
    if isinstance(one, dict) and isinstance(other, dict):
        both = {
            key: _shared(one[key], other[key], comparer, key) if key in one and key in other else ANY
            for key in one | other
        }
        # Lists that pair their items differently fit one by one, and not together.
        return (
            both
            if comparer.fits(both, other)
            else {key: ANY if isinstance(it, list) else it for key, it in both.items()}
        )
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        if name in comparer.any_order:
            one, other = sorted(one, key=encode), sorted(other, key=encode)
        return [_shared(item, twin, comparer) for item, twin in zip(one, other, strict=True)]
    return ANY
