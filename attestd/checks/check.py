"""What a check is: a spec that the trace alone decides."""

from typing import ClassVar

from attestd.checks.base import Finding, Name, Spec
from attestd.checks.timeline import Timeline
from attestd.checks.view import TraceView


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

    def inspect(self, run: Timeline) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        run = view.timeline(self.agent)
        return run.qualify(self.inspect(run))
