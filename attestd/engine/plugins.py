"""Plugin verdicts that wait for the batch that reports them."""

from attestd.bounded import BoundedMap
from attestd.checks.plugin import PluginSpec
from attestd.engine.compiling import Compiled
from attestd.engine.rows import new_row, unevaluated_row
from attestd.wire.display import clip
from attestd.wire.limits import MAX_ASSERTIONS
from attestd.wire.messages import Assertion, PluginSubmission
from attestd.wire.rows import Row

# Room for the largest batch. Older unclaimed verdicts are forgotten, and then read as missing evidence.
_ENTRY_WEIGHT = 1024
_CAPACITY = 2 * MAX_ASSERTIONS * _ENTRY_WEIGHT


class PluginVerdicts:
    def __init__(self) -> None:
        self._unclaimed: BoundedMap[tuple[str, str], PluginSubmission] = BoundedMap(_CAPACITY)

    def submit(self, submission: PluginSubmission) -> None:
        submission.result.explanation = explanation = clip(submission.result.explanation or "", 2000)
        texts = (submission.trace_id, submission.assertion_id, submission.plugin_name, explanation)
        weight = max(_ENTRY_WEIGHT, sum(map(len, texts)))
        self._unclaimed.put((submission.trace_id.strip(), submission.assertion_id), submission, weight)

    def claim(self, trace_id: str, assertion: Assertion, compiled: Compiled, spec: PluginSpec) -> Row:
        submission = self._unclaimed.pop((trace_id, assertion.assertion_id))
        if submission is None:
            explanation = f"plugin {spec.plugin_id} submitted no result; register it before evaluating"
            return unevaluated_row(assertion, compiled, "missing_evidence", explanation)
        if submission.plugin_name == spec.plugin_id:
            verdict = submission.result
            row = new_row(assertion, compiled, verdict.status, verdict.score, verdict.explanation or "")
        else:
            explanation = f"the result came from plugin {submission.plugin_name}, not from {spec.plugin_id}"
            row = new_row(assertion, compiled, "hard_fail", 0.0, explanation)
        if row.status != "pass":
            row.failure_class = "stochastic_variance" if row.status == "soft_fail" else "broken_code"
        return row
