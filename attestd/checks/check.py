"""What a check is: a spec that the trace alone decides."""

from typing import ClassVar

from attestd.checks.base import Finding, Name, Spec
from attestd.checks.timeline import Timeline
from attestd.checks.tool_names import any_has_server
from attestd.checks.view import TraceView
from attestd.once import once

# The fields in which a step check names tools.
_TOOL_FIELDS = ("tool", "tools", "before", "after", "order", "source", "among", "calls")


class Check(Spec):
    can_be_soft: ClassVar[bool] = True

    def evaluate(self, view: TraceView) -> Finding:
        raise NotImplementedError


class StepCheck(Check):
    """A rule about the steps of the whole run, or of one agent.

    `inspect` judges the steps that were recorded, and marks its finding as final if more calls could not change it.
    On an incomplete record, any other finding becomes `missing_evidence`.
    """

    agent: Name | None = None

    @once
    def named_tools(self) -> list[str]:
        return _names_in([getattr(self, field, None) for field in _TOOL_FIELDS])

    @once
    def names_a_server(self) -> bool:
        return any_has_server(self.named_tools)

    def inspect(self, run: Timeline) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        run = view.timeline(self.agent)
        if run.has_servers or self.names_a_server:
            run = run.as_named(self.named_tools)
        return run.qualify(self.inspect(run))


def _names_in(value: object) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in _names_in(item)]
    name = getattr(value, "tool", value)
    return [name] if isinstance(name, str) else []
