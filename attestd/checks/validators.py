"""A validator that only a client can run, such as a Zod schema.

The client asks `select_values` for the values at a target, and sends its verdicts back in the spec, each under its
value's digest. So the rules about which values count stay here, and a value that it never saw cannot pass.
"""

from hashlib import sha256
from typing import Any

from attestd.checks.base import Finding, Name, Strict, no_evidence
from attestd.checks.targets import TargetedSpec, Value
from attestd.checks.view import TraceView
from attestd.wire.values import encode


class Validated(Strict):
    validator: Name | None = None
    """Names a validator that only the test can run, such as a Zod schema. The TypeScript client sets it."""
    verdicts: dict[str, str] = {}  # noqa: RUF012
    """What that validator found wrong with each value, or "" if nothing. The client sets it too. It is evidence, so it
    is no part of the spec's hash.
    """

    def verdict_on(self, value: Any, path: str) -> str | Finding:
        if (verdict := self.verdicts.get(_digest(value))) is not None:
            return verdict
        hint = "Only the test that holds this validator can evaluate this check."
        return no_evidence(f"the validator was not run on {path}", hint, path)


def values_at(view: TraceView, spec: TargetedSpec) -> dict[str, Any]:
    """By digest."""
    found = [view.resolve(spec), *(view.later(spec) if spec.target.step_name else ())]
    return {_digest(each.value): each.value for each in found if isinstance(each, Value)}


def _digest(value: Any) -> str:
    return sha256(encode(value)).hexdigest()[:32]
