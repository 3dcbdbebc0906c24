"""Layer 3: what `matches_approved()` is until the approved specs take its place. It never passes."""

from attestd.checks.base import Finding, Name, Names, no_evidence
from attestd.checks.check import Check
from attestd.checks.view import TraceView


class Unapproved(Check):
    # The options of `matches_approved()`, which the test runner reads.
    name: Name | None = None
    writes: Names | None = None
    # Why a test has no approved specs.
    problem: str | None = None
    # The group of a recorded run, if nothing is approved for it.
    group: str | None = None

    def evaluate(self, view: TraceView) -> Finding:
        if self.group is not None:
            hint = "Approve a good run with `attestd approve`. Runs are matched by `group`, or else by `id`."
            return no_evidence(f"no run of {self.group} is approved", hint)
        problem = self.problem or "matches_approved() finds its file only when pytest or Vitest evaluates the chain"
        return Finding("hard_fail", problem, "an approved run", "none", hint="Approve a good run, and commit its file.")
