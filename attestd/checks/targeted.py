"""Checks that read a target."""

from collections.abc import Callable
from typing import ClassVar

from attestd.checks.base import Check, Finding
from attestd.checks.targets import TargetedSpec, Value, not_recorded
from attestd.checks.view import TraceView


class TargetedCheck(Check, TargetedSpec):
    # Whether the check must hold for every step of the target's name, not only the first.
    reads_every_step: ClassVar[bool] = False
    # Whether an explicit null is a value, not a sign that nothing was recorded.
    reads_null: ClassVar[bool] = False

    def inspector(self) -> Callable[[Value], Finding]:
        """The check of one value, with all that depends only on the spec worked out beforehand."""
        raise NotImplementedError

    def evaluator(self) -> Callable[[TraceView], Finding]:
        target, if_present, reads_null, inspect = self.target, self.if_present, self.reads_null, self.inspector()

        def read(view: TraceView, found: Value | Finding | None = None) -> Finding:
            found = found or view.resolved.get(target.source) or view.resolve(target, if_present)
            if type(found) is Finding:
                return found
            assert type(found) is Value
            return not_recorded(found.path) if found.unrecorded and not reads_null else inspect(found)

        def read_every_step(view: TraceView) -> Finding:
            result = read(view)
            for found in view.others(target):
                # A violation outranks missing evidence, which outranks a pass.
                if result.verdict in ("miss", "hard_fail"):
                    break
                finding = read(view, found)
                if result.verdict == "pass" or finding.verdict in ("miss", "hard_fail"):
                    result = finding
            return not_recorded("steps") if view.hides_tool_calls and result.verdict == "pass" else result

        return read_every_step if target.step_name is not None and self.reads_every_step else read
