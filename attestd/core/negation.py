"""`"not": true` in a spec. Only a verdict on the run is turned round, and never the lack of one."""

from attestd.checks.base import Finding, no_evidence
from attestd.checks.check import Check
from attestd.checks.view import TraceView


def evaluate_negated(check: Check, view: TraceView) -> Finding:
    """A check has already made `missing_evidence` of whatever an incomplete record cannot bear out."""
    found = check.evaluate_anywhere(view)
    if found.verdict == "pass":
        hint = "Read this part of the run: the test says that it must not happen."
        expected = f"not {found.expected or found.explanation}"
        actual = found.actual or found.explanation
        return Finding("miss", f"should not hold, but does: {found.explanation}", expected, actual, found.path, hint)
    if found.verdict != "miss":
        return found
    if found.vacuous:
        hint = "Check the names in the rule. To forbid a tool or an agent altogether, say that instead."
        return no_evidence(f"there was nothing to judge: {found.explanation}", hint, found.path)
    passed = Finding("pass", f"as expected, {found.explanation}", path=found.path, final=True)
    # A misspelt agent has done nothing, and would pass every such rule.
    agent = getattr(check, "agent", None)
    return view.timeline(agent).qualify(passed) if agent else passed
