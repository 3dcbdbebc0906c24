"""Layer 3: which steps the run took, and in what order. These checks read the names of steps of every type."""

from collections.abc import Sequence
from typing import ClassVar

from attestd.checks.base import Check, Finding, Name, Names, Positive, no_evidence
from attestd.checks.view import TraceView
from attestd.once import once
from attestd.wire.display import listing


def hidden_calls() -> Finding:
    hint = "The trace says that its source hides tool calls; record them, or use an adapter that does."
    return no_evidence("the run's tool calls were not recorded", hint, "steps")


def sequence(names: Sequence[str]) -> str:
    return listing(names, " → ", most=20) or "no calls"


class StepCheck(Check):
    """A `trace` check."""

    # Whether a miss rests on steps that are there, so that it stands even if other calls are hidden.
    misses_on_what_it_sees: ClassVar[bool] = False

    def inspect(self, view: TraceView) -> Finding:
        raise NotImplementedError

    def rests_on_what_it_sees(self, miss: Finding) -> bool:
        return self.misses_on_what_it_sees

    def evaluate(self, view: TraceView) -> Finding:
        finding = self.inspect(view)
        if view.hides_tool_calls and not (finding.verdict == "miss" and self.rests_on_what_it_sees(finding)):
            return hidden_calls()
        return finding


def _acting(view: TraceView, named: Sequence[str]) -> list[int]:
    """The steps that count as actions: a model call does only if the check names it."""
    kept = set(named)
    return [index for index, step in enumerate(view.steps) if step.type != "llm_call" or step.name in kept]


def _actions(view: TraceView, named: Sequence[str] = ()) -> str:
    return sequence([view.names[index] for index in _acting(view, named)])


class ContainsInOrder(StepCheck):
    tools: Names

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"called in order: {sequence(self.tools)}")

    def inspect(self, view: TraceView) -> Finding:
        last = -1
        for tool in self.tools:
            try:
                last = view.names.index(tool, last + 1)
            except ValueError:
                return self._miss(view, tool, last)
        return self.passed

    def _miss(self, view: TraceView, tool: str, last: int) -> Finding:
        after = f" after {view.names[last]} (step {last})" if last >= 0 else ""
        return Finding(
            "miss",
            f"{tool} was not called{after}",
            sequence(self.tools),
            _actions(view, self.tools),
            f"steps[{last}]" if last >= 0 else None,
            f"See why the agent skipped {tool}, or called it too early.",
        )


class ExactOrder(StepCheck):
    tools: Names

    def inspect(self, view: TraceView) -> Finding:
        acting = _acting(view, self.tools)
        # As one character a name, the search is a linear substring search.
        letters = {tool: chr(number) for number, tool in enumerate(dict.fromkeys(self.tools), 1)}
        run = "".join([letters.get(view.names[index], "\0") for index in acting])
        wanted = "".join([letters[tool] for tool in self.tools])
        if wanted in run:
            return Finding("pass", f"called back to back: {sequence(self.tools)}")
        start = run.find(wanted[0])
        return Finding(
            "miss",
            f"{sequence(self.tools)} were not called back to back",
            sequence(self.tools),
            _actions(view, self.tools),
            f"steps[{acting[start]}]" if start >= 0 else None,
            "If other calls may come in between, use contains_in_order.",
        )


class LoopDetection(StepCheck):
    misses_on_what_it_sees: ClassVar[bool] = True

    tool: Name
    max_repetitions: Positive

    def inspect(self, view: TraceView) -> Finding:
        count = view.names.count(self.tool)
        explanation = f"{self.tool} called {count}× (max {self.max_repetitions})"
        if count <= self.max_repetitions:
            return Finding("pass", explanation)
        indexes = [index for index, name in enumerate(view.names) if name == self.tool]
        return Finding(
            "miss",
            explanation,
            f"at most {self.max_repetitions} of {self.tool}",
            f"{count}, at steps {listing(indexes)}",
            f"steps[{indexes[self.max_repetitions]}]",
            "Look at the result before the repeat: the agent may be retrying something that cannot work.",
        )


class NoDuplicates(StepCheck):
    misses_on_what_it_sees: ClassVar[bool] = True

    # The model calls that count too.
    tools: list[Name] = []  # noqa: RUF012

    def inspect(self, view: TraceView) -> Finding:
        seen: dict[str, int] = {}
        for index in _acting(view, self.tools):
            name = view.names[index]
            if (first := seen.setdefault(name, index)) != index:
                return Finding(
                    "miss",
                    f"{name} was called again at step {index}, after step {first}",
                    "no tool called twice",
                    _actions(view, self.tools),
                    f"steps[{index}]",
                    "If some repeats are fine, bound them with tool_cardinality.",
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
    tools: Names

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"called: {listing(self.tools)}")

    def inspect(self, view: TraceView) -> Finding:
        known = view.known_names
        if absent := [tool for tool in self.tools if tool not in known]:
            return uncalled(self.tools, absent, list(known))
        return self.passed


class ForbiddenTools(StepCheck):
    misses_on_what_it_sees: ClassVar[bool] = True

    tools: Names

    @once
    def passed(self) -> Finding:
        return Finding("pass", f"not called: {listing(self.tools)}")

    def inspect(self, view: TraceView) -> Finding:
        if view.names_in_tree.isdisjoint(self.tools):
            return hidden_calls() if view.tree_hides_tool_calls else self.passed
        forbidden = set(self.tools)
        calls = [
            (step.name, f"{node.path}steps[{index}]")
            for node in view.tree
            for index, step in enumerate(node.trace.steps or ())
            if step.name in forbidden
        ]
        return Finding(
            "miss",
            f"forbidden tools called: {listing(list(dict.fromkeys(name for name, _ in calls)))}",
            f"no call to {listing(self.tools)}",
            listing([f"{name} at {path}" for name, path in calls]),
            calls[0][1],
            "Read the steps before this call to see what led to it, or withhold the tool from the agent.",
        )
