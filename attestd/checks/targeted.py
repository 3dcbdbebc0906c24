"""Checks that read a target."""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

from attestd.checks.base import Check, Finding
from attestd.checks.targets import CONVERSATION, Target, TargetedSpec, Value, not_recorded
from attestd.checks.view import TraceView


class TargetedCheck(Check, TargetedSpec):
    # Whether the check must hold for every step of the target's name, not only the first.
    reads_every_step: ClassVar[bool] = False
    # Whether an explicit null is a value, not a sign that nothing was recorded.
    reads_null: ClassVar[bool] = False

    def inspector(self) -> Callable[[Value], Finding]:
        """The check of one value, with all that depends only on the spec worked out beforehand."""
        raise NotImplementedError

    def work(self, view: TraceView, parts: int) -> int:
        is_whole = self.target.member == CONVERSATION
        return parts * (view.size if is_whole else sum(map(len, view.payloads_of(self.target))))

    def evaluator(self) -> Callable[[TraceView], Finding]:
        target = self.target
        reader = _Reader(target, self.if_present, self.reads_null, self.inspector())
        return reader.every_step if target.step_name is not None and self.reads_every_step else reader.first


class _Reader(Struct, gc=False):
    target: Target
    if_present: bool
    reads_null: bool
    inspect: Callable[[Value], Finding]

    def first(self, view: TraceView, found: Value | Finding | None = None) -> Finding:
        if found is None and (found := view.resolved.get(self.target.source)) is None:
            found = view.resolve(self.target, self.if_present)
        if not isinstance(found, Value):
            return found
        inspect = self.inspect
        return not_recorded(found.path) if found.unrecorded and not self.reads_null else inspect(found)

    def every_step(self, view: TraceView) -> Finding:
        result = self.first(view)
        for found in view.others(self.target):
            # A violation outranks missing evidence, which outranks a pass.
            if result.verdict in ("miss", "hard_fail"):
                break
            finding = self.first(view, found)
            if result.verdict == "pass" or finding.verdict in ("miss", "hard_fail"):
                result = finding
        return not_recorded("steps") if view.hides_tool_calls and result.verdict == "pass" else result
