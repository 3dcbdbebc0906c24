"""Layer 3: some call to a tool had these arguments. Unlike `calls_match`, it says nothing of the tool's other calls."""

from itertools import islice
from typing import Any, Literal, Self

from pydantic import model_validator

from attestd.checks.base import Finding, Tool, not_recorded
from attestd.checks.call_arguments import shown
from attestd.checks.call_patterns import Comparer
from attestd.checks.check import StepCheck
from attestd.checks.steps import failed_calls
from attestd.checks.timeline import Timeline
from attestd.checks.validators import Validated
from attestd.wire.display import listing
from attestd.wire.values import FLOATS


class Called(StepCheck, Validated):
    """Some successful call to a tool has these arguments."""

    tool: Tool
    """The tool."""
    args: dict[str, Any] | None = None
    """The expected arguments. Without them, any call will do."""
    args_match: Literal["partial", "exact"] = "partial"
    """`partial` allows extra keys at any depth, and `exact` does not."""
    include_failed: bool = False
    """Count failed calls too."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.args is not None and self.validator:
            raise ValueError("give args or a validator, not both")
        return self

    def inspect(self, run: Timeline) -> Finding:
        described = self.validator or (self.args is not None and shown(self.args))
        wanted = f"{self.tool}({described})" if described else self.tool
        unknown: Finding | None = None
        failed: list[int] = []
        others: dict[int, str] = {}
        for index in run.calls_by_tool.get(self.tool, []):
            difference, counts = self._difference(run, index), self.include_failed or not run.failed(index)
            if isinstance(difference, Finding):
                unknown = unknown or (difference if counts else None)
            elif difference:
                others[index] = difference
            elif counts:
                made = _call_at(run, index)
                return Finding("pass", f"called {made}", f"a call to {wanted}", made, run.path(index), final=True)
            else:
                failed.append(index)
        if unknown:
            return unknown
        if failed:
            problem = actual = failed_calls(run, failed)
        elif others:
            problem = listing([f"at step {run.number(index)}, {text}" for index, text in others.items()], "; ", most=3)
            actual = "; ".join(_call_at(run, index) for index in islice(others, 3))
        else:
            problem = actual = f"called: {listing(list(run.calls_by_tool)) or 'nothing'}"
        path = next((run.path(index) for index in failed or others), None)
        hint = "Read the conversation. If the agent is right, correct the expected call."
        call = "call" if self.include_failed else "successful call"
        return Finding("miss", f"no {call} to {wanted}: {problem}", f"a {call} to {wanted}", actual, path, hint)

    def _difference(self, run: Timeline, index: int) -> str | Finding:
        if self.args is None and not self.validator:
            return ""
        path = f"{run.path(index)}.args"
        args = run.payload(index, "args", FLOATS) if self.validator else run.payload(index, "args")
        # A reader keeps arguments that it cannot parse as text, and they may be the very ones.
        if args is None or (type(args) is dict and args.keys() == {"raw_arguments"} != (self.args or {}).keys()):
            return not_recorded(path)
        if self.validator:
            return self.verdict_on(args, path)
        return next(Comparer(self.args_match).differences(self.args, args), "")


def _call_at(run: Timeline, index: int) -> str:
    return f"{run.names[index]}({shown(run.payload(index, 'args'))}) at step {run.number(index)}"
