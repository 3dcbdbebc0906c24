"""Checks that read a target."""

from itertools import chain
from typing import ClassVar

from attestd.checks.base import Check, Finding
from attestd.checks.targets import TargetedSpec, Value, not_recorded
from attestd.checks.view import TraceView


class TargetedCheck(Check, TargetedSpec):
    # Whether the check must hold for every step of the target's name, not only the first.
    reads_every_step: ClassVar[bool] = False
    # Whether an explicit null is a value, not a sign that nothing was recorded.
    reads_null: ClassVar[bool] = False

    def inspect(self, found: Value) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        target = self.target
        result = self._judge(view.resolved.get(target.source) or view.first(self))
        if target.step_name is None or not self.reads_every_step or view.name_counts[target.step_name] < 2:
            return result
        for finding in chain([result], map(self._judge, view.others(target))):
            # A violation outranks missing evidence, which outranks a pass.
            if finding.verdict in ("miss", "hard_fail"):
                return finding
            if finding.verdict == "missing_evidence" and result.verdict == "pass":
                result = finding
        return result

    def _judge(self, found: Value | Finding) -> Finding:
        if not isinstance(found, Value):
            return found
        return not_recorded(found.path) if found.unrecorded and not self.reads_null else self.inspect(found)
