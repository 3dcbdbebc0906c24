"""Layer 3: the agent made exactly these calls."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any, Literal, Self

from pydantic import model_validator

from attestd.checks.base import Finding, Name, Names, Strict, not_recorded
from attestd.checks.call_arguments import shown
from attestd.checks.check import StepCheck
from attestd.checks.matching import match
from attestd.checks.steps import sequence
from attestd.checks.subsets import Members, SubsetIndex
from attestd.checks.timeline import Timeline
from attestd.once import once
from attestd.wire.display import clip, key_path, listing
from attestd.wire.values import encode, identity

Keys = tuple[str | int, ...]
# How many missing and extra calls a failure describes.
_DESCRIBED = 5


class ExpectedCall(Strict):
    tool: Name
    args: dict[str, Any] | None = None

    def __str__(self) -> str:
        return self.tool if self.args is None else f"{self.tool}({shown(self.args)})"


def _differences(wanted: Any, actual: Any, exact: bool, keys: Keys = ()) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(actual, dict):
        for key, member in wanted.items():
            if key in actual:
                yield from _differences(member, actual[key], exact, (*keys, key))
            else:
                yield f"{key_path((*keys, key))} is absent, expected {_quoted(member)}"
        if exact:
            yield from (f"{key_path((*keys, key))} is not expected" for key in actual if key not in wanted)
    elif isinstance(wanted, list) and isinstance(actual, list):
        if len(wanted) != len(actual):
            yield f"{key_path(keys)} has {len(actual)} items, expected {len(wanted)}"
        for position, (item, other) in enumerate(zip(wanted, actual, strict=False)):
            yield from _differences(item, other, exact, (*keys, position))
    elif identity(wanted) != identity(actual):
        yield f"{key_path(keys) or 'args'} is {_quoted(actual)}, expected {_quoted(wanted)}"


def _quoted(value: Any) -> str:
    return clip(encode(value).decode(), 80)


def _values(tool: str, args: Any) -> Members:
    """The tool's name and each scalar of the args, by its place."""
    found: dict[Hashable, Hashable] = {None: tool}
    waiting: list[tuple[Keys, Any]] = [((), args)]
    for keys, value in waiting:
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*keys, key), member) for key, member in members]
        else:
            found[keys] = identity(value)
    return found


class CallsMatch(StepCheck):
    calls: list[ExpectedCall]
    among: Names | None = None
    args_match: Literal["partial", "exact"] = "partial"
    ordered: bool = False
    include_failed: bool = False

    @model_validator(mode="after")
    def _names_some_tool(self) -> Self:
        if not (self.calls or self.among):
            raise ValueError("with no calls, among must name the tools that may not be called")
        return self

    @once
    def kinds(self) -> list[tuple[ExpectedCall, int]]:
        """Each distinct expected call, and how often it is listed."""
        keys = [(call.tool, identity(call.args)) for call in self.calls]
        examples = dict(zip(keys, self.calls, strict=True))
        return [(examples[key], count) for key, count in Counter(keys).items()]

    @once
    def by_values(self) -> SubsetIndex:
        return SubsetIndex([_values(call.tool, call.args or {}) for call, _ in self.kinds])

    def inspect(self, run: Timeline) -> Finding:
        tools = {*(self.among or ()), *(call.tool for call in self.calls)}
        made = [
            index for index in run.calls if run.names[index] in tools and (self.include_failed or not run.failed(index))
        ]
        sure, unrecorded = self._candidates(run, made)
        owner = self._match(sure)
        doubtful = []
        if unrecorded and len(owner) < len(made):
            # Calls with unrecorded args get the benefit of the doubt: if even that fails, it is a violation.
            doubtful = [calls[0] for calls in unrecorded.values()]
            owner = self._match_hopefully(sure, unrecorded)
        if not len(owner) == len(made) == len(self.calls):
            return self._mismatch(run, made, owner)
        if self.ordered:
            pairs = [
                (call, index) for call, index in zip(self.calls, made, strict=True) if not self._fits(run, call, index)
            ]
            for call, index in pairs:
                if call.tool != run.names[index] or run.payload(index, "args") is not None:
                    return self._misordered(run, made, call, index)
            doubtful = [index for _, index in pairs]
        if doubtful:
            return not_recorded(f"{run.path(min(doubtful))}.args")
        return Finding("pass", f"the {len(made)} calls to {listing(sorted(tools))} are the expected ones")

    def _match(self, candidates: list[list[int]]) -> dict[int, int]:
        return match([count for _, count in self.kinds], candidates)

    def _match_hopefully(self, sure: list[list[int]], unrecorded: dict[str, list[int]]) -> dict[int, int]:
        """An unrecorded call could be any call to its tool, so those fill what the recorded ones leave."""
        held_back = {index for calls in unrecorded.values() for index in calls}
        owner = self._match([[index for index in fits if index not in held_back] for fits in sure])
        matched = Counter(owner.values())
        spare = {tool: iter(calls) for tool, calls in unrecorded.items()}
        for kind, (call, count) in enumerate(self.kinds):
            owner.update(dict.fromkeys(islice(spare.get(call.tool, ()), count - matched[kind]), kind))
        return owner

    def _diff(self, run: Timeline, call: ExpectedCall, index: int) -> Iterator[str]:
        if call.args is not None:
            yield from _differences(call.args, run.payload(index, "args"), self.args_match == "exact")

    def _fits(self, run: Timeline, call: ExpectedCall, index: int) -> bool:
        return call.tool == run.names[index] and not any(self._diff(run, call, index))

    def _candidates(self, run: Timeline, made: list[int]) -> tuple[list[list[int]], dict[str, list[int]]]:
        """For each kind, the calls that fit it; and for each tool, the calls whose args are needed but unrecorded."""
        sure: list[list[int]] = [[] for _ in self.kinds]
        unrecorded: dict[str, list[int]] = {}
        reads_args = {call.tool for call, _ in self.kinds if call.args is not None}
        for index in made:
            tool = run.names[index]
            args = run.payload(index, "args") if tool in reads_args else {}
            if args is None:
                unrecorded.setdefault(tool, []).append(index)
            # Only expected calls whose values it all has are compared with it.
            for kind in self.by_values.within(_values(tool, args)):
                if self._fits(run, self.kinds[kind][0], index):
                    sure[kind].append(index)
        return sure, unrecorded

    def _mismatch(self, run: Timeline, made: list[int], owner: dict[int, int]) -> Finding:
        matched = Counter(owner.values())
        missing = [call for kind, (call, count) in enumerate(self.kinds) for _ in range(count - matched[kind])]
        extra = [index for index in made if index not in owner]
        first_extra = run.path(extra[0]) if extra else None
        summary = f"{len(missing)} missing, {len(extra)} extra"
        problems = []
        for call in missing[:_DESCRIBED]:
            rivals = islice((index for index in extra if run.names[index] == call.tool), 50)
            diffs = {index: list(self._diff(run, call, index)) for index in rivals}
            if diffs:
                nearest = min(diffs, key=lambda index: len(diffs[index]))
                extra.remove(nearest)
                problems.append(f"{call.tool} at step {run.number(nearest)} differs: {listing(diffs[nearest], most=4)}")
            else:
                problems.append(f"missing {call}")
        problems += [f"extra {_made(run, index)}" for index in extra[:_DESCRIBED]]
        return self._miss(run, made, f"calls do not match ({summary}): {'; '.join(problems)}", first_extra)

    def _misordered(self, run: Timeline, made: list[int], call: ExpectedCall, index: int) -> Finding:
        explanation = f"calls are out of order: expected {call}, found {_made(run, index)}"
        return self._miss(run, made, explanation, run.path(index))

    def _miss(self, run: Timeline, made: list[int], explanation: str, path: str | None) -> Finding:
        hint = "Read the conversation before this call. If the agent is right, correct the expected calls."
        expected, actual = [call.tool for call in self.calls], [run.names[index] for index in made]
        # Only a call that should not be there has a path, and no further call could take it back.
        return Finding("miss", explanation, sequence(expected), sequence(actual), path, hint, final=path is not None)


def _made(run: Timeline, index: int) -> str:
    return f"{run.names[index]}({shown(run.payload(index, 'args'))}) at step {run.number(index)}"
