"""Checks that read a target."""

from itertools import chain
from typing import ClassVar

from attestd.checks.base import Check, Finding
from attestd.checks.targets import TargetedSpec, Value
from attestd.checks.view import TraceView


class TargetedCheck(Check, TargetedSpec):
    # Whether the check must hold for every step of the target's name, not only the first.
    reads_every_step: ClassVar[bool] = False

    def inspect(self, found: Value) -> Finding:
        raise NotImplementedError

    def evaluate(self, view: TraceView) -> Finding:
        first = view.first(self)
        result = self.inspect(first) if isinstance(first, Value) else first
        step_name = self.target.step_name
        if step_name is None or not self.reads_every_step or view.name_counts[step_name] < 2:
            return result
        later = (self.inspect(found) if isinstance(found, Value) else found for found in view.others(self.target))
        for finding in chain([result], later):
            # A violation outranks missing evidence, which outranks a pass.
            if finding.verdict in ("miss", "hard_fail"):
                return finding
            if finding.verdict == "missing_evidence" and result.verdict == "pass":
                result = finding
        return result
