"""Layer 3: the agent made exactly these calls.

The expected calls pair one to one with those that count: the calls to the tools that the spec names and, once it has
`writes` or `reads`, every other call that writes.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from attestd.checks.base import Finding, Name, Positive, Strict, Tool, Tools, not_recorded
from attestd.checks.call_arguments import shown
from attestd.checks.call_patterns import Comparer, Mode, tokens_in
from attestd.checks.check import StepCheck
from attestd.checks.matching import match
from attestd.checks.steps import failed_calls, sequence
from attestd.checks.subsets import Members, SubsetIndex
from attestd.checks.timeline import Timeline
from attestd.checks.writes import Effects, makes_something_new
from attestd.once import once
from attestd.wire.display import clip, counted, listing
from attestd.wire.rows import CallPair
from attestd.wire.values import DECIMALS, FLOATS, encode, identity, payload

# How many missing and extra calls a failure describes.
_DESCRIBED = 5
_MOST_PAIRS = 50
_MOST_ARGS_BYTES = 1000


class ExpectedCall(Strict):
    """One call that `calls_match` expects."""

    tool: Tool
    """The tool."""
    args: dict[str, Any] | None = None
    """The arguments, if they matter."""
    optional: bool = False
    """The call may be absent. This cannot be combined with `ordered`."""
    after: list[Positive] = []  # noqa: RUF012
    """The expected calls that must come before this one if they are made, counted from 1."""

    @once
    def key(self) -> Hashable:
        """Calls that are alike share it."""
        return self.tool, identity(self.args)

    def __str__(self) -> str:
        return self.tool if self.args is None else f"{self.tool}({shown(self.args)})"


class Pairing(NamedTuple):
    """An expected call and the step that is nearest to it. A missing call has no index, and an extra one no call."""

    call: ExpectedCall | None
    step: int | None
    differences: list[str]


class CallsMatch(StepCheck):
    """The successful calls to some tools are exactly the expected ones.

    Each expected call is paired with one call that was made. A failure lists the missing and the extra calls, and the
    fields in which the nearest pair differs.
    """

    calls: list[ExpectedCall]
    """The expected calls. An empty list, with `among`, means that none of those tools may be called."""
    among: Tools | None = None
    """More tools whose calls must be expected, beside those named in `calls`."""
    writes: list[Tool] | None = None
    """Tools that change something. With `writes` or `reads`, every call that writes must be expected, whatever its
    tool.
    """
    reads: list[Tool] | None = None
    """Tools that change nothing, so that their calls need not be expected."""
    args_match: Mode = "partial"
    """`partial` allows extra keys at any depth, and `exact` does not. `meaningful` compares as an approved run does: it
    allows extra nulls, free text and generated values, and reads marks such as `{{any}}`.
    """
    any_order: list[Name] = []  # noqa: RUF012  (pydantic copies it)
    """Names of list arguments whose order may vary. Equally long lists of ids that stand side by side must move
    together.
    """
    ordered: bool = False
    """The calls must also come in this order."""
    include_failed: bool = False
    """Count failed calls too."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.tools or self.counts_every_write):
            raise ValueError("with no calls, among must name the tools that may not be called")
        if both := sorted(self.tools.intersection(self.reads or ())):
            raise ValueError(f"{listing(both)} is in reads, so it cannot be in calls, among or writes too")
        if self.ordered and any(call.optional for call in self.calls):
            raise ValueError("optional calls cannot be ordered")
        for number, call in enumerate(self.calls, 1):
            if wrong := [other for other in call.after if other == number or other > len(self.calls)]:
                raise ValueError(
                    f"call {number} is after {wrong[0]}, which is not another of the {counted(len(self.calls), 'call')}"
                )
        return self

    @once
    def tools(self) -> set[str]:
        return {*(self.among or ()), *(self.writes or ()), *(call.tool for call in self.calls)}

    @once
    def judged_tools(self) -> list[str]:
        """A slip in `reads` weakens nothing, since the real tool is then judged by itself."""
        return sorted(self.tools)

    @property
    def counts_every_write(self) -> bool:
        return self.writes is not None or self.reads is not None

    @once
    def kinds(self) -> list[tuple[ExpectedCall, int]]:
        """Each distinct expected call, and how often it is listed."""
        keys = [(call.key, call.optional) for call in self.calls]
        examples = dict(zip(keys, self.calls, strict=True))
        return [(examples[key], count) for key, count in Counter(keys).items()]

    @once
    def by_values(self) -> SubsetIndex:
        return SubsetIndex([self.values(call.tool, call.args or {}, is_wanted=True) for call, _ in self.kinds])

    def values(self, tool: str, args: Any, *, is_wanted: bool = False) -> Members:
        name: dict[Hashable, Hashable] = {None: tool}
        return name | dict(Comparer(self.args_match, self.any_order).values(args, is_wanted=is_wanted))

    def places(self, run: Timeline) -> dict[int, int]:
        """For the position of each expected call that was made, its step."""
        return _Comparison(self, run.as_named(self.named_tools)).places()

    def inspect(self, run: Timeline) -> Finding:
        found = _Comparison(self, run)
        made, doubtful = found.made, found.doubtful
        if found.missing or found.extra:
            return self._mismatch(run, found)
        if self.ordered:
            pairs = [(call, index) for call, index in zip(self.calls, made, strict=True) if not found.fits(call, index)]
            for call, index in pairs:
                if call.tool != run.names[index] or run.payload(index, "args") is not None:
                    explanation = f"calls are out of order: expected {call}, found {_made(run, index)}"
                    actual = [_call_at(run, each) for each in made]
                    return self._miss(explanation, sequence([*map(str, self.calls)]), sequence(actual), run.path(index))
            doubtful = [index for _, index in pairs]
        if doubtful:
            return not_recorded(f"{run.path(min(doubtful))}.args")
        if any(call.after for call in self.calls) and (swapped := self._swapped(run, found.places())):
            return swapped
        subject = "writes" if self.counts_every_write else f"calls to {listing(sorted(self.tools))}"
        return Finding("pass", f"the {len(made)} {subject} are the expected ones")

    def _swapped(self, run: Timeline, places: dict[int, int]) -> Finding | None:
        for position, index in places.items():
            for number in self.calls[position].after:
                if (late := places.get(number - 1, index)) > index:
                    explanation = f"calls are out of order: {_made(run, index)} must come after {_made(run, late)}"
                    expected = sequence([str(self.calls[number - 1]), str(self.calls[position])])
                    actual = sequence([_call_at(run, index), _call_at(run, late)])
                    return self._miss(explanation, expected, actual, run.path(index))
        return None

    def _mismatch(self, run: Timeline, found: "_Comparison") -> Finding:
        problems, faults = [], list(found.faults(_DESCRIBED))
        for call, index, differences in faults:
            if index is None:
                problems.append(f"missing {call}")
            elif call is not None:
                problems.append(f"{call.tool} at step {run.number(index)} differs: {listing(differences, most=4)}")
            elif run.names[index] not in self.tools and found.effects.of(index).basis == "unknown":
                problems.append(f"extra {_made(run, index)} (list it under `reads` if it changes nothing)")
            else:
                problems.append(f"extra {_made(run, index)}")
        summary = f"{len(found.missing)} missing, {len(found.extra)} extra"
        first_extra = run.path(found.extra[0]) if found.extra else None
        expected = "; ".join(str(call or f"no further {run.names[index or 0]}") for call, index, _ in faults)
        actual = "; ".join(self._instead(run, found, fault) for fault in faults)
        miss = self._miss(f"calls do not match ({summary}): {'; '.join(problems)}", expected, actual, first_extra)
        miss.call_pairs = [_pair(run, *pairing) for pairing in islice(found.pairings(faults), _MOST_PAIRS)]
        return miss

    def _instead(self, run: Timeline, found: "_Comparison", fault: Pairing) -> str:
        """What happened in place of the expected call."""
        call, index, differences = fault
        if index is None:
            assert call is not None
            calls = run.calls_by_tool.get(call.tool, [])
            if failed := [each for each in calls if not self.include_failed and found.failed(each)]:
                return failed_calls(run, failed)
            return f"no {'further ' * bool(calls)}call to {call.tool}"
        # Long arguments are cut, and may differ only past the cut.
        is_hidden = differences and str(call) == _call_at(run, index)
        return f"{run.names[index]}, whose {differences[0]}" if is_hidden else _made(run, index)

    def _miss(self, explanation: str, expected: str, actual: str, path: str | None) -> Finding:
        remedy = "approve this run" if self.args_match == "meaningful" else "correct the expected calls"
        hint = f"Read the conversation before this call. If the agent is right, {remedy}."
        # Only a call that should not be there has a path, and no further call could take it back.
        return Finding("miss", explanation, expected, actual, path, hint, final=path is not None)


class _Comparison:
    """One run's calls against a spec."""

    def __init__(self, spec: CallsMatch, run: Timeline) -> None:
        self._spec, self._run, self._kinds = spec, run, spec.kinds
        # A value that was copied from a trace has been through a float on its way to the spec.
        self._decoder = FLOATS if spec.args_match == "meaningful" else DECIMALS
        self.made = [i for i in run.calls if self._counts(i) and (spec.include_failed or not self.failed(i))]
        self._sure, self._unrecorded = self._candidates()
        needs = [count for _, count in self._kinds]
        required = [0 if call.optional else count for call, count in self._kinds]
        self.doubtful: list[int] = []
        # If the required calls can be paired, and so can the calls that were made, one pairing does both.
        self.owner = self._match(needs, len(self.made))
        matched = Counter((self.owner if required == needs else self._match(required, sum(required))).values())
        self.missing = [
            call for kind, (call, _) in enumerate(self._kinds) for _ in range(required[kind] - matched[kind])
        ]
        self.extra = [index for index in self.made if index not in self.owner]

    @once
    def effects(self) -> Effects:
        return Effects(self._run, self._spec.writes or (), self._spec.reads or ())

    def places(self) -> dict[int, int]:
        """Calls that are alike take their steps in turn. An optional one gets a step only if there is one to spare."""
        steps: dict[Hashable, list[int]] = {}
        for index, kind in sorted(self.owner.items()):
            steps.setdefault(self._kinds[kind][0].key, []).append(index)
        calls, listed = self._spec.calls, dict[Hashable, list[int]]()
        for position in sorted(range(len(calls)), key=lambda position: calls[position].optional):
            listed.setdefault(calls[position].key, []).append(position)
        return {
            position: index
            for key, made in steps.items()
            for position, index in zip(sorted(listed[key][: len(made)]), made, strict=True)
        }

    def failed(self, index: int) -> bool:
        return self.effects.failed(index) if self._spec.counts_every_write else self._run.failed(index)

    def _counts(self, index: int) -> bool:
        spec, tool = self._spec, self._run.names[index]
        if not spec.counts_every_write or tool in (spec.among or ()):
            return tool in spec.tools
        effect = self.effects.of(index)
        return effect.writes or (tool in spec.tools and effect.basis != "command")

    def _match(self, needs: list[int], enough: int) -> dict[int, int]:
        owner = match(needs, self._sure)
        if not self._unrecorded or len(owner) >= enough:
            return owner
        # A call with unrecorded args could be any call to its tool, so those fill what the recorded ones leave.
        # If even that fails, it is a violation.
        self.doubtful = [calls[0] for calls in self._unrecorded.values()]
        held_back = {index for calls in self._unrecorded.values() for index in calls}
        owner = match(needs, [[index for index in fits if index not in held_back] for fits in self._sure])
        matched = Counter(owner.values())
        spare = {tool: iter(calls) for tool, calls in self._unrecorded.items()}
        for kind, (call, _) in enumerate(self._kinds):
            owner.update(dict.fromkeys(islice(spare.get(call.tool, ()), needs[kind] - matched[kind]), kind))
        return owner

    def _candidates(self) -> tuple[list[list[int]], dict[str, list[int]]]:
        """For each kind, the calls that fit it; and for each tool, the calls whose args are needed but unrecorded."""
        sure: list[list[int]] = [[] for _ in self._kinds]
        unrecorded: dict[str, list[int]] = {}
        reads_args = {call.tool for call, _ in self._kinds if call.args is not None}
        for index in self.made:
            tool = self._run.names[index]
            args = self._run.payload(index, "args", self._decoder) if tool in reads_args else {}
            if args is None:
                unrecorded.setdefault(tool, []).append(index)
            # Only expected calls whose values it all has are compared with it.
            for kind in self._spec.by_values.within(self._spec.values(tool, self._with_defaults(index, args))):
                if self.fits(self._kinds[kind][0], index):
                    sure[kind].append(index)
        return sure, unrecorded

    def fits(self, call: ExpectedCall, index: int) -> bool:
        return call.tool == self._run.names[index] and not any(self._differences(call, index))

    def _differences(self, call: ExpectedCall, index: int) -> Iterator[str]:
        if call.args is not None:
            comparer = Comparer(self._spec.args_match, self._spec.any_order, partial(self._is_new, index))
            args = self._with_defaults(index, self._run.payload(index, "args", self._decoder), call.args)
            yield from comparer.differences(call.args, args)

    @once
    def _defaults(self) -> dict[str, dict[str, Any]]:
        """For each offered tool, the defaults that its schema gives."""
        found: dict[str, dict[str, Any]] = {}
        for tool in (tool for each in self._run.runs for tool in each.trace.offered_tools or ()):
            schema = payload(tool.parameters)
            if isinstance(schema, dict) and isinstance(members := schema.get("properties"), dict):
                given = ((name, it) for name, it in members.items() if isinstance(it, dict) and "default" in it)
                found[tool.name] = {name: it["default"] for name, it in given}
        return found

    def _with_defaults(self, index: int, args: Any, wanted: dict[str, Any] | None = None) -> Any:
        """To give an argument its default is to leave it out, so such ones follow `wanted`.

        An empty list or object counts as the default, except where it could clear a record's field.
        """
        if self._spec.args_match != "meaningful" or not isinstance(args, dict):
            return args
        tool = self._run.steps[index].name
        defaults = self._defaults.get(tool, {})
        if wanted is None:
            return defaults | args
        if makes_something_new(tool):
            defaults = {name: it for name, it in (wanted | args).items() if it in ([], {})} | defaults
        return {
            name: value
            for name, value in (defaults | args).items()
            if name in wanted or name not in defaults or identity(value) != identity(defaults[name])
        }

    @once
    def _returned(self) -> dict[str, int]:
        """For each word or id, the first write that returned it without having been given it."""
        first: dict[str, int] = {}
        for index in reversed(self.made):
            args, result = (tokens_in(self._run.payload(index, member)) for member in ("args", "result"))
            # A short number may be both a quantity and the new id.
            first |= dict.fromkeys(result - {token for token in args if not token.isdecimal() or len(token) > 2}, index)
        return first

    def _is_new(self, index: int, value: Any, number: int) -> bool:
        makers = [maker for token in tokens_in(value) if (maker := self._returned.get(token, index)) < index]
        return any(not number or self._is_call(number, maker) for maker in makers)

    @once
    def _is_call(self) -> Callable[[int, int], bool]:
        """Whether the expected call of a number fits a step. It remembers, since that call may have marks too."""
        calls = self._spec.calls
        return cache(lambda number, index: number <= len(calls) and self.fits(calls[number - 1], index))

    def pairings(self, described: list[Pairing]) -> Iterator[Pairing]:
        """The faults, which are the `described` ones unless there are more, and then the calls that fit."""
        is_all = max(len(self.missing), len(self.extra)) <= _DESCRIBED
        yield from described if is_all else self.faults(_MOST_PAIRS // 2)
        yield from (Pairing(self._kinds[kind][0], index, []) for index, kind in sorted(self.owner.items()))

    def faults(self, most: int) -> Iterator[Pairing]:
        """At most that many missing calls, each with the extra one that is nearest to it, and as many extra calls."""
        extra = dict.fromkeys(self.extra)
        for call in self.missing[:most]:
            rivals = islice((index for index in extra if self._run.names[index] == call.tool), 50)
            diffs = {index: list(self._differences(call, index)) for index in rivals}
            if diffs:
                del extra[nearest := min(diffs, key=lambda index: len(diffs[index]))]
            yield Pairing(call, nearest, diffs[nearest]) if diffs else Pairing(call, None, [])
        yield from (Pairing(None, index, []) for index in islice(extra, most))


def _pair(run: Timeline, call: ExpectedCall | None, index: int | None, differences: list[str]) -> CallPair:
    args = None if call is None or call.args is None else clip(encode(call.args).decode(), _MOST_ARGS_BYTES)
    path = None if index is None else clip(run.path(index))
    return CallPair(clip(call.tool) if call else None, args, path, clip(listing(differences, "; ")) or None)


def _call_at(run: Timeline, index: int) -> str:
    return f"{run.names[index]}({shown(run.payload(index, 'args'))})"


def _made(run: Timeline, index: int) -> str:
    return f"{_call_at(run, index)} at step {run.number(index)}"
