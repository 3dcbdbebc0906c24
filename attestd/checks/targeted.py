"""Checks that read a target."""

from typing import ClassVar

from attestd.checks.base import Finding, not_recorded
from attestd.checks.check import Check
from attestd.checks.targets import TargetedSpec, Value
from attestd.checks.view import TraceView


class TargetedCheck(Check, TargetedSpec):
    """`inspect` judges one value, and marks its finding as final if more text in the value could not change it."""

    # Whether the check must hold for every step of the target's name, not only the first.
    reads_every_step: ClassVar[bool] = False
    # Whether an explicit null is a value, not a sign that nothing was recorded.
    reads_null: ClassVar[bool] = False

    def inspect(self, found: Value) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        found = view.resolve(self)
        finding = self._judge(found)
        if self.target.step_name is not None and self.reads_every_step:
            return self._every_step(view, finding)
        if type(found) is Value and (found.may_not_be_first or (found.may_grow and not finding.final)):
            return self._judge(view.first(self))
        return finding

    def evaluate_anywhere(self, view: TraceView) -> Finding:
        if self.target.step_name is None or self.reads_every_step:
            return self.evaluate(view)
        findings = [self._judge(found) for found in (view.resolve(self), *view.later(self))]
        for verdict in ("pass", "hard_fail", "missing_evidence", "spec_error"):
            if finding := next((each for each in findings if each.verdict == verdict), None):
                return finding
        return view.timeline(self.agent).qualify(findings[0])

    def _judge(self, found: Value | Finding) -> Finding:
        if isinstance(found, Finding):
            return found
        return not_recorded(found.path) if found.unrecorded and not self.reads_null else self.inspect(found)

    def _every_step(self, view: TraceView, first: Finding) -> Finding:
        """A violation outranks missing evidence, which outranks a pass."""
        if first.verdict in ("miss", "hard_fail"):
            return first
        result = first
        for finding in map(self._judge, view.later(self)):
            if finding.verdict in ("miss", "hard_fail"):
                return finding
            if result.verdict == "pass":
                result = finding
        return view.timeline(self.agent).qualify(result) if result.verdict == "pass" else result
