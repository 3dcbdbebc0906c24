"""Plugin verdicts that wait for the batch that reports them."""

from attestd.bounded import BoundedMap
from attestd.wire.display import clip
from attestd.wire.limits import MAX_ASSERTIONS
from attestd.wire.messages import PluginSubmission, PluginVerdict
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

    def claim(self, trace_id: str, plugin_id: str, row: Row) -> None:
        """Writes the submitted verdict, if there is one, into the check's `not_evaluated` row."""
        if (submission := self._unclaimed.pop((trace_id, row.assertion_id))) is None:
            return
        verdict = submission.result
        if submission.plugin_name != plugin_id:
            explanation = f"the result came from plugin {submission.plugin_name}, not from {plugin_id}"
            verdict = PluginVerdict("hard_fail", 0.0, clip(explanation, 2000))
        row.status, row.score, row.explanation = verdict.status, verdict.score, verdict.explanation or ""
        row.reason = None
        if row.status != "pass":
            row.failure_class = "stochastic_variance" if row.status == "soft_fail" else "broken_code"
