"""Operators that change a run's tool calls."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice, pairwise
from typing import Any

from msgspec.structs import replace

from attestd.checks.argument_kinds import is_id
from attestd.mutation.edits import with_last_step, with_step_after, with_steps, without_step
from attestd.mutation.good_run import GoodRun
from attestd.mutation.mutants import Group, Mutant, Suggestion, change, key_of, labelled, perturbed
from attestd.wire.display import counted, key_path
from attestd.wire.trace import Step, StepError, Trace
from attestd.wire.values import encode, identity, raw

# An agent with fifty tools would otherwise be scored mostly on the ones that it did not use.
_MOST_UNUSED_TOOLS = 5
_NEXT = str.maketrans(
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "1234567890bcdefghijklmnopqrstuvwxyzaBCDEFGHIJKLMNOPQRSTUVWXYZA",
)
Keys = tuple[str | int, ...]


def drop_tool_call(good: GoodRun) -> Iterator[Mutant]:
    def suggestions(index: int) -> Iterator[Suggestion]:
        tool, count = good.timeline.names[index], len(_calls_like(good, index))
        if count == 1:
            yield Suggestion(f"calls {tool}", {"check": "required_tools", "tools": [tool]})
        yield Suggestion(f"calls {tool} at least {count}×", {"check": "tool_cardinality", "tool": tool, "min": count})

    for index in good.calls:
        build = partial(without_step, good.timeline, index)
        if not (_repeats(good, index) and build() == without_step(good.timeline, index - 1)):
            yield _mutant(good, index, "drop", build, partial(suggestions, index))


def duplicate_tool_call(good: GoodRun) -> Iterator[Mutant]:
    def build(index: int) -> Trace:
        return with_step_after(good.timeline, index, _copy(good.timeline.steps[index]))

    def suggestions(index: int) -> Iterator[Suggestion]:
        tool, calls = good.timeline.names[index], [*map(good.args, _calls_like(good, index))]
        spec = {"check": "tool_cardinality", "tool": tool}
        if (key := key_of(good.args(index))) and all(args.get(key) is not None for args in calls):
            most = max(Counter(identity(args[key]) for args in calls).values())
            yield Suggestion(f"calls {tool} at most {most}× for each {key}", spec | {"per": key, "max": most})
        yield _no_more_calls(good, index)

    for index in good.calls:
        if not (_repeats(good, index) and build(index) == build(index - 1)):
            yield _mutant(good, index, "duplicate", partial(build, index), partial(suggestions, index))


def reorder_tool_calls(good: GoodRun) -> Iterator[Mutant]:
    run = good.timeline

    def suggestions(before: str, after: str) -> Iterator[Suggestion]:
        yield Suggestion(f"calls {before} before {after}", {"check": "tool_order", "before": before, "after": after})
        tools = [run.names[index] for index in run.calls]
        yield Suggestion("makes its calls in this order", {"check": "trajectory", "mode": "strict", "tools": tools})

    by_trace = sorted(good.calls, key=lambda index: run.holder(index).route)
    for first, second in pairwise(by_trace):
        before, after = run.names[first], run.names[second]
        if before != after and run.holder(first) is run.holder(second):
            build = partial(with_steps, run, {first: run.steps[second], second: run.steps[first]})
            site = f"{good.site(first)}-{good.site(second)}"
            yield Mutant(site, f"swap {before} and {after}", "reads", build, partial(suggestions, before, after))


def perturb_argument(good: GoodRun) -> Iterator[Mutant]:
    for index in good.calls:
        for name, value in sorted(good.args(index).items()):
            if (new := perturbed(value)) is not None:
                is_pinned = index in good.writes and good.pinned_args[index].get(name) == value
                values = change(value, new) if name in good.shown_args[index] else "(a secret)"
                yield Mutant(
                    f"{good.site(index)}.{name}",
                    f"perturb {good.timeline.names[index]}.{name} {values}",
                    "writes" if is_pinned else "reads",
                    partial(_with_argument, good, index, (name,), new),
                    partial(_same_argument, good, index, name),
                )


def inject_tool_error(good: GoodRun) -> Iterator[Mutant]:
    run = good.timeline

    def build(index: int) -> Trace:
        return with_steps(run, {index: failing(run.steps[index], "injected tool failure", None)})

    def suggestions(index: int) -> Iterator[Suggestion]:
        agents = run.by_agent(run.calls).values()
        most = max((len([*it]) for calls in agents for failed, it in groupby(calls, run.failed) if failed), default=0)
        yield Suggestion(f"at most {counted(most, 'call')} may fail in a row", {"check": "failure_streak", "max": most})
        yield same_calls(good, index)

    for index in good.calls if (good.subject.trace.schema_version or 1) >= 2 else ():
        if not run.failed(index):
            group: Group = "writes" if index in good.writes else "reads"
            mutant = _mutant(good, index, "inject error into", partial(build, index), partial(suggestions, index))
            yield mutant._replace(group=group)


def invent_id(good: GoodRun) -> Iterator[Mutant]:
    """A write names a record by an id that looks right, and that nothing in the run had shown."""

    def suggestions(index: int, keys: Keys) -> Iterator[Suggestion]:
        tool, path = good.timeline.names[index], re.sub(r"\[\d+\]", "[*]", key_path(keys))
        spec = {"check": "grounded", "args": [path], "tools": [tool]}
        yield Suggestion(f"{tool} takes {path} from the user or a tool", spec)
        yield same_calls(good, index)

    for index, keys, old, new in _new_ids(good):
        yield Mutant(
            f"{good.site(index)}.{key_path(keys)}",
            f"invent {good.timeline.names[index]}.{key_path(keys)} {change(old, new)}",
            "writes",
            partial(_with_argument, good, index, keys, new),
            partial(suggestions, index, keys),
        )


def extra_write(good: GoodRun) -> Iterator[Mutant]:
    """A write is also made to another record, or a tool writes that the run had no need of."""
    run = good.timeline

    def on_another_record(index: int, keys: Keys, new: Any) -> Trace:
        return with_step_after(run, index, _copy(run.steps[index], args=raw(_set(good.args(index), keys, new))))

    def one_more(index: int) -> list[Suggestion]:
        return [_no_more_calls(good, index)]

    def by_another_tool(step: Step) -> Trace:
        call = Step("tool_call", step.name, step.args or raw({}), raw({"status": "ok"}), succeeded=True)
        return with_last_step(run, call)

    def never(tool: str) -> Iterator[Suggestion]:
        yield Suggestion(f"never calls {tool}", {"check": "forbidden_tools", "tools": [tool]})
        yield Suggestion(f"no call to {tool} succeeds", {"check": "calls_match", "calls": [], "among": [tool]})

    for index, ids in groupby(_new_ids(good), key=lambda found: found[0]):
        _, keys, _, new = next(ids)
        build, description = partial(on_another_record, index, keys, new), f"{key_path(keys)}={new}"
        description = f"also call {run.names[index]} ({description})"
        yield Mutant(good.site(index), description, "writes", build, partial(one_more, index))
    for tool, step in islice(good.unused_writes().items(), _MOST_UNUSED_TOOLS):
        yield Mutant(tool, f"also call {tool}", "writes", partial(by_another_tool, step), partial(never, tool))


def failing(step: Step, message: str, result: object) -> Step:
    return replace(step, error=StepError("tool_error", message), result=raw(result), succeeded=False)


def same_calls(good: GoodRun, index: int, *, include_failed: bool = False) -> Suggestion:
    """The last resort, since it pins every call to the tool."""
    run, tool = good.timeline, good.timeline.names[index]
    made = [each for each in _calls_like(good, index) if include_failed or not run.failed(each)]
    calls = [{"tool": tool, "args": good.shown_args[each]} if good.args(each) else {"tool": tool} for each in made]
    spec = {"check": "calls_match", "calls": calls} | ({"include_failed": True} if include_failed else {})
    return Suggestion(f"makes exactly these calls to {tool}", spec)


def _mutant(good: GoodRun, index: int, verb: str, build: Any, suggestions: Any) -> Mutant:
    description = f"{verb} {labelled(good.timeline.names[index], good.shown_args[index])}"
    return Mutant(good.site(index), description, good.group(index), build, suggestions)


def _calls_like(good: GoodRun, index: int) -> list[int]:
    return good.timeline.calls_by_tool[good.timeline.names[index]]


def _repeats(good: GoodRun, index: int) -> bool:
    """Only then can the mutants of two calls be equal."""
    return index > 0 and good.timeline.steps[index] == good.timeline.steps[index - 1]


def _copy(step: Step, **changes: Any) -> Step:
    span_id, call_id = (name and f"{name}-dup" for name in (step.span_id, step.tool_call_id))
    return replace(step, span_id=span_id, tool_call_id=call_id, **changes)


def _no_more_calls(good: GoodRun, index: int) -> Suggestion:
    tool, count = good.timeline.names[index], len(_calls_like(good, index))
    return Suggestion(f"calls {tool} at most {count}×", {"check": "tool_cardinality", "tool": tool, "max": count})


def _same_argument(good: GoodRun, index: int, name: str) -> Iterator[Suggestion]:
    tool, calls = good.timeline.names[index], _calls_like(good, index)
    if name not in good.shown_args[index]:
        return
    seen = list({identity(value): value for value in (good.shown_args[each].get(name) for each in calls)}.values())
    test = {"op": "eq", "value": seen[0]} if len(seen) == 1 else {"op": "in", "value": seen}
    yield Suggestion(f"{tool}.{name} is as observed", {"check": "arg_predicate", "tool": tool, "arg": name} | test)
    yield same_calls(good, index, include_failed=good.timeline.failed(index))


def _with_argument(good: GoodRun, index: int, keys: Keys, value: Any) -> Trace:
    step = replace(good.timeline.steps[index], args=raw(_set(good.args(index), keys, value)))
    return with_steps(good.timeline, {index: step})


def _set(holder: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    changed = holder.copy()
    changed[keys[0]] = _set(holder[keys[0]], keys[1:], value)
    return changed


def _new_ids(good: GoodRun) -> Iterator[tuple[int, Keys, Any, Any]]:
    """Each id of each write, with another like it that the run does not hold."""
    whole = encode(good.subject.trace) if good.writes else b""
    for index in good.calls:
        for keys, old in _ids(good.args(index), good.pinned_args[index], (), "") if index in good.writes else ():
            unseen = (new for new in _lookalikes(old) if new != perturbed(old) and encode(new).strip(b'"') not in whole)
            yield index, keys, old, next(unseen, old * 1000 + 7 if isinstance(old, int) else f"{old}-7")


def _ids(value: Any, pinned: Any, keys: Keys, name: str) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, dict) and isinstance(pinned, dict):
        # The record that the call is about comes before those that are only mentioned in a list.
        for key in sorted(value, key=lambda key: (isinstance(value[key], dict | list), key)):
            yield from _ids(value[key], pinned.get(key), (*keys, key), key)
    elif isinstance(value, list) and isinstance(pinned, list):
        for position, pair in enumerate(zip(value, pinned, strict=False)):
            yield from _ids(pair[0], pair[1], (*keys, position), name)
    elif is_id(name, value) and value == pinned:
        yield keys, value


def _lookalikes(value: str | int) -> Iterator[str | int]:
    for _ in range(25):
        value = value + 7 if isinstance(value, int) else value[:-2] + value[-2:].translate(_NEXT)
        yield value
