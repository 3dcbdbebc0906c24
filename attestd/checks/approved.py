"""Layer 3: what `matches_approved()` is until the approved specs take its place. It never passes."""

from attestd.checks.base import Finding, Name, Names, no_evidence
from attestd.checks.check import Check
from attestd.checks.view import TraceView


class Unapproved(Check):
    """The run makes the same writes as the test's approved run.

    pytest and Vitest replace this check with the specs in the approved file. If nothing is approved, or in a suite
    file, it never passes.
    """

    name: Name | None = None
    """Tells apart the approved runs of one test."""
    writes: Names | None = None
    """All the tools that change something. It is read when a run is approved."""
    problem: str | None = None
    """Why the test has no approved specs. attestd sets it."""
    group: str | None = None
    """The group of a recorded run, if nothing is approved for it. attestd sets it."""

    def evaluate(self, view: TraceView) -> Finding:
        if self.group is not None:
            hint = "Approve a good run with `attestd approve`. Runs are matched by `group`, or else by `id`."
            return no_evidence(f"no run of {self.group} is approved", hint)
        problem = self.problem or "matches_approved() finds its file only when pytest or Vitest evaluates the chain"
        return Finding("hard_fail", problem, "an approved run", "none", hint="Approve a good run, and commit its file.")
