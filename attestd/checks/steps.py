"""Layer 3: which steps the run took, and in what order. These checks read the names of steps of every type."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from attestd.checks.base import Finding, Positive, Tool, Tools, not_called
from attestd.checks.check import StepCheck
from attestd.checks.completeness import own_gap
from attestd.checks.timeline import Timeline
from attestd.once import once
from attestd.wire.display import clip, listing, plural
from attestd.wire.values import as_text


def sequence(names: Sequence[str]) -> str:
    return listing(names, " → ", most=20) or "no calls"


def failed_calls(run: Timeline, indexes: Sequence[int]) -> str:
    """Such as "refund failed at step 1: card expired". The error is the last one's."""
    error = run.steps[last := indexes[-1]].error
    cause = (error and (error.message or error.type)) or as_text(run.payload(last, "result") or "no cause given")
    return f"{run.names[last]} failed at {plural(len(indexes), 'step')} {run.numbers(indexes)}: {clip(cause, 120)}"


def _acting(run: Timeline, named: Sequence[str]) -> list[int]:
    """The steps that count as actions: a model call does only if the check names it."""
    kept, steps = set(named), run.steps
    return [index for index in run.indexes if steps[index].type != "llm_call" or steps[index].name in kept]


def _action_names(run: Timeline, named: Sequence[str]) -> list[str]:
    """The names of the same steps, each once."""
    kept, steps, first = set(named), run.steps, {}
    for name, indexes in run.by_name.items():
        for index in indexes:
            if steps[index].type != "llm_call" or steps[index].name in kept:
                first[index] = name
                break
    return [first[index] for index in sorted(first)]


def _sequence_of(run: Timeline, indexes: Iterable[int]) -> str:
    return sequence([run.names[index] for index in indexes])


class ContainsInOrder(StepCheck):
    """These steps come in this order. Other steps may come between them."""

    tools: Tools
    """The names, in order. They may name steps of any type."""

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"called in order: {sequence(self.tools)}", final=True)

    def inspect(self, run: Timeline) -> Finding:
        last = -1
        for tool in self.tools:
            indexes = run.by_name.get(tool)
            if not indexes or indexes[-1] <= last:
                return self._miss(run, tool, last)
            last = indexes[bisect_right(indexes, last)]
        return self.passed

    def _miss(self, run: Timeline, tool: str, last: int) -> Finding:
        after = f" after {run.names[last]} (step {run.number(last)})" if last >= 0 else ""
        return Finding(
            "miss",
            f"{tool} was not called{after}",
            sequence(self.tools),
            _sequence_of(run, _acting(run, self.tools)),
            run.path(last) if last >= 0 else None,
            f"See why the agent skipped {tool}, or called it too early.",
        )


class ExactOrder(StepCheck):
    """These steps come back to back, in this order.

    It is enough that they do so among the top agent's own steps, or in the whole run. Model calls between them count
    only if `tools` names them.
    """

    tools: Tools
    """The names, in order. They may name steps of any type."""

    def inspect(self, run: Timeline) -> Finding:
        acting, named = _acting(run, self.tools), set(self.tools)
        passed = Finding("pass", f"called back to back: {sequence(self.tools)}", final=True)
        if self.agent is None and len(run.runs) > 1:
            if own_gap(run.runs[0].trace) is None and self._end(run, [i for i in acting if not run.holder(i).route]):
                return passed
            acting = [index for index in acting if run.names[index] in named or not _only_delegates(run, index)]
        if end := self._end(run, acting):
            passed.final = len(self.tools) == 1 or run.is_complete_through(acting[end - 1])
            return passed
        return Finding(
            "miss",
            f"{sequence(self.tools)} were not called back to back",
            sequence(self.tools),
            _sequence_of(run, acting),
            next((run.path(index) for index in acting if run.names[index] == self.tools[0]), None),
            "If other calls may come in between, use contains_in_order.",
        )

    def _end(self, run: Timeline, indexes: list[int]) -> int:
        """How many of these steps it takes to complete the first match. 0 if there is none."""
        # With one character for each name, this is a substring search, which is linear.
        letters = {tool: chr(number) for number, tool in enumerate(dict.fromkeys(self.tools), 1)}
        taken = "".join([letters.get(run.names[index], "\0") for index in indexes])
        start = taken.find("".join([letters[tool] for tool in self.tools]))
        return 0 if start < 0 else start + len(self.tools)


def _only_delegates(run: Timeline, index: int) -> bool:
    return run.steps[index].type == "agent_call" and run.steps[index].sub_trace is not None


class LoopDetection(StepCheck):
    """A step occurs at most so many times."""

    tool: Tool
    """The name of a step of any type."""
    max_repetitions: Positive
    """How many times it may occur."""

    def inspect(self, run: Timeline) -> Finding:
        if not (indexes := run.by_name.get(self.tool)):
            return not_called(self.tool)
        count = len(indexes)
        explanation = f"{self.tool} called {count}× (max {self.max_repetitions})"
        if count <= self.max_repetitions:
            return Finding("pass", explanation)
        return Finding(
            "miss",
            explanation,
            f"at most {self.max_repetitions} of {self.tool}",
            f"{count}, at steps {run.numbers(indexes)}",
            run.path(indexes[self.max_repetitions]),
            "Look at the result before the repeat: the agent may be retrying something that cannot work.",
            final=True,
            other_paths=run.other_paths(indexes[self.max_repetitions :]),
        )


class NoDuplicates(StepCheck):
    """No agent has two steps with the same name."""

    tools: list[Tool] = []  # noqa: RUF012
    """Model calls count only if they are named here."""

    def inspect(self, run: Timeline) -> Finding:
        if not (actions := _acting(run, self.tools)):
            return not_called()
        for acting in run.by_agent(actions).values():
            seen: dict[str, int] = {}
            for index in acting:
                name = run.names[index]
                if (first := seen.setdefault(name, index)) != index:
                    return Finding(
                        "miss",
                        f"{name} was called again at step {run.number(index)}, after step {run.number(first)}",
                        "no tool called twice",
                        _sequence_of(run, acting),
                        run.path(index),
                        "If some repeats are fine, bound them with tool_cardinality.",
                        final=True,
                    )
        return Finding("pass", "no tool was called twice")


def uncalled(wanted: list[str], absent: list[str], called: list[str]) -> Finding:
    return Finding(
        "miss",
        f"required tools not called: {listing(absent)}",
        f"calls to {listing(wanted)}",
        f"called: {listing(called) or 'nothing'}",
        hint="Check that the agent is offered this tool, and that its prompt says when to use it.",
    )


class RequiredTools(StepCheck):
    """Each of these steps is in the run."""

    tools: Tools
    """The names of steps of any type."""

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"called: {listing(self.tools)}", final=True)

    def inspect(self, run: Timeline) -> Finding:
        if absent := [tool for tool in self.tools if tool not in run.by_name]:
            return uncalled(self.tools, absent, _action_names(run, self.tools))
        return self.passed


class ForbiddenTools(StepCheck):
    """None of these steps is in the run."""

    tools: Tools
    """The names of steps of any type."""

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"not called: {listing(self.tools)}")

    def inspect(self, run: Timeline) -> Finding:
        if run.by_name.keys().isdisjoint(self.tools):
            return self.passed
        indexes = sorted([index for tool in set(self.tools) for index in run.by_name.get(tool, ())])
        calls = [(run.names[index], run.path(index)) for index in indexes]
        return Finding(
            "miss",
            f"forbidden tools called: {listing(list(dict.fromkeys(name for name, _ in calls)))}",
            f"no call to {listing(self.tools)}",
            listing([f"{name} at {path}" for name, path in calls]),
            calls[0][1],
            "Read the steps before this call to see what led to it, or withhold the tool from the agent.",
            final=True,
            other_paths=run.other_paths(indexes),
        )
