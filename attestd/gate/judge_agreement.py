"""The rule `min_judge_agreement`: every judge that scored a row must have been shown to agree with people."""

from collections.abc import Iterator

import msgspec

from attestd.gate.policy import AgreementRule
from attestd.wire.display import clip, counted, listing
from attestd.wire.report import Report
from attestd.wire.rows import JudgeAgreement


def untrusted_judges(rule: AgreementRule, report: Report) -> Iterator[str]:
    """One sentence for each judge and shortfall. Passing rows count too: a poor judge's pass is no evidence."""
    found: dict[str, dict[str, None]] = {}
    for row in report.results:
        judge = row.judge_metadata or {}
        is_judged = judge or row.type == "llm_judge" or row.layer == 6
        # A row that failed with no judge's help, as for a missing target, has no calibration to show.
        if is_judged and (judge or row.status == "pass") and (problem := _shortfall(rule, judge.get("calibration"))):
            name = f"{judge.get('model') or 'a judge'} with the rubric {judge.get('rubric_name') or 'unknown'}"
            found.setdefault(f"{clip(name, 200)} {problem}", {})[clip(row.label or row.assertion_id, 200)] = None
    for problem, assertions in sorted(found.items()):
        yield f"{problem}; it judged {listing([*assertions])}"


def _shortfall(rule: AgreementRule, written: object) -> str | None:
    try:
        measured = msgspec.convert(written, JudgeAgreement)
    except msgspec.ValidationError:
        return (
            "is not calibrated for its check's criteria, target, repeats and effort "
            "(run `attestd calibrate` in this project, with --persist or --import, before the tests)"
        )
    if measured.label_count < rule.labels:
        return f"has {counted(measured.label_count, 'label')} (minimum {rule.labels})"
    # With hardly any bad runs among the labels, nothing shows that the judge would catch one.
    passes, of_each = measured.label_count - measured.fail_labels, rule.labels // 3
    if min(passes, measured.fail_labels) < of_each:
        labels = f"{counted(passes, 'pass')} and {counted(measured.fail_labels, 'failure')}"
        return f"has labels of {labels} (minimum {of_each} of each)"
    if measured.agreement < rule.agreement:
        return f"has an agreement of {measured.agreement:g} at its check's threshold (minimum {rule.agreement:g})"
    if measured.cohen_kappa < rule.kappa:
        return f"has a kappa of {measured.cohen_kappa:g} at its check's threshold (minimum {rule.kappa:g})"
    return None
