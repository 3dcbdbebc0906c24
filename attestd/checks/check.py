"""What a check is: a spec that the trace alone decides."""

from functools import cache
from typing import ClassVar, get_args

from attestd.checks.base import NAMES_A_TOOL, Finding, Name, Spec, Strict
from attestd.checks.timeline import Timeline
from attestd.checks.tool_names import any_has_server
from attestd.checks.view import TraceView
from attestd.once import once


class Check(Spec):
    can_be_soft: ClassVar[bool] = True

    def evaluate(self, view: TraceView) -> Finding:
        raise NotImplementedError

    def evaluate_anywhere(self, view: TraceView) -> Finding:
        """What `not` turns round. A check that reads only the first of several steps must here miss in them all."""
        return self.evaluate(view)


class StepCheck(Check):
    """A rule about the steps of the whole run, or of one agent.

    `inspect` judges the steps that were recorded, and marks its finding as final if more calls could not change it.
    On an incomplete record, any other finding becomes `missing_evidence`.
    """

    agent: Name | None = None
    """Read only this agent's own steps, in place of the whole run."""

    @once
    def named_tools(self) -> list[str]:
        return _tools_in(self)

    @once
    def judged_tools(self) -> list[str]:
        """Those in whose name a slip would weaken the rule."""
        return self.named_tools

    @once
    def names_a_server(self) -> bool:
        return any_has_server(self.named_tools)

    def inspect(self, run: Timeline) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        run = view.timeline(self.agent)
        if run.offered and (typo := run.misspelling_in(self.judged_tools)):
            return typo
        if run.has_servers or self.names_a_server:
            run = run.as_named(self.named_tools)
        return run.qualify(self.inspect(run))


@cache
def _tool_fields(model: type[Strict]) -> list[str]:
    def has_tools(kind: object) -> bool:
        if isinstance(kind, type) and issubclass(kind, Strict):
            return NAMES_A_TOOL in [mark for field in kind.model_fields.values() for mark in field.metadata]
        return kind is NAMES_A_TOOL or any(map(has_tools, get_args(kind)))

    fields = model.model_fields.items()
    return [name for name, field in fields if any(map(has_tools, [field.annotation, *field.metadata]))]


def _tools_in(value: object) -> list[str]:
    if isinstance(value, Strict):
        value = [getattr(value, name) for name in _tool_fields(type(value))]
    if isinstance(value, list):
        return [name for item in value for name in _tools_in(item)]
    return [value] if isinstance(value, str) else []
