"""Whether an output keeps the user's rules. A break drops it, so a second call must confirm each."""

from functools import partial

from attestd.providers.calls import ModelFailure, Reply
from attestd.review.asking import Judge, Part, Words, evidence_parts
from attestd.review.evidence import Evidence
from attestd.review.faithfulness import output_parts, unchecked
from attestd.review.findings import GUIDELINES, CheckResult, Finding
from attestd.review.inputs import ReviewOutput
from attestd.review.rules import Rule
from attestd.scoring.measures import together
from attestd.scoring.quotes import is_phrase_of
from attestd.scoring.verdicts import malformed

BREAKS, MISSES = "breaks_guideline", "misses_guideline"

_WHAT_BREAKS = """\
The OUTPUT breaks a rule when it does what the rule forbids, or recommends or endorses code that the rule forbids. \
Pointing out code that breaks a rule is no break."""

_FIND = f"""\
You check what a code reviewer wrote, the OUTPUT, against its team's RULES. The EVIDENCE is the code under review.

{_WHAT_BREAKS} The OUTPUT misses a rule when it lacks something that the rule asks for. Most outputs do neither: \
report only clear cases, each with the rule's id, a reason of at most 25 words, and a quote of three words or more \
copied exactly from the OUTPUT.

The form of the reply, with an empty list if there is nothing to report:
{{"reports": [{{"rule": "G1", "quote": "...", "reason": "...", "verdict": "{BREAKS}|{MISSES}"}}]}}"""

_CONFIRM = f"""\
Someone says that the QUOTE from what a code reviewer wrote, the OUTPUT, breaks the RULE. Decide afresh whether it \
plainly does. {_WHAT_BREAKS}

The form of the reply:
{{"reason": "<at most 25 words>", "breaks": <true or false>}}"""


class _Report(Reply):
    verdict: Words
    rule: Words = ""
    quote: Words = ""
    reason: Words = ""


class _Reports(Reply):
    reports: list[_Report]


class _Confirmation(Reply):
    breaks: bool


async def check_guidelines(judge: Judge, output: ReviewOutput, evidence: Evidence, rules: list[Rule]) -> CheckResult:
    parts = output_parts(output)
    try:
        findings = await _reported(judge, output, [*evidence_parts(evidence), *parts], rules)
    except ModelFailure as failure:
        findings = [_unchecked("your guidelines", failure)]
    outcomes = await together([partial(_stands, judge, parts, finding) for finding in findings])
    findings = [
        _unchecked(finding.subject, outcome) if isinstance(outcome, ModelFailure) else finding
        for finding, outcome in zip(findings, outcomes, strict=True)
        if outcome is not False
    ]
    verdicts = [finding.verdict for finding in findings]
    summary = f"{verdicts.count(BREAKS)} of {len(rules)} rules broken, {verdicts.count(MISSES)} missed."
    return CheckResult(
        check=GUIDELINES,
        passed=set(verdicts) <= {MISSES},
        summary="Not every rule could be checked." if "unchecked" in verdicts else summary,
        findings=findings,
    )


async def _reported(judge: Judge, output: ReviewOutput, parts: list[Part], rules: list[Rule]) -> list[Finding]:
    reply = await judge.ask(_FIND, [("RULES", "\n".join(map(str, rules))), *parts], _Reports, 1500)
    by_id = {rule.id.upper(): rule for rule in rules}
    findings = {}
    for report in reply.reports:
        if (verdict := report.verdict.lower()) not in (BREAKS, MISSES):
            raise malformed("a report is neither a break nor a miss")
        if (rule := by_id.get(report.rule.upper())) and is_phrase_of(report.quote, output.text):
            findings[rule.id, verdict] = Finding(
                severity="fail" if verdict == BREAKS else "warn",
                verdict=verdict,
                subject=str(rule),
                reason=report.reason,
                evidence=report.quote,
                metadata={"rule": rule.id, "section": rule.section, "source": rule.source},
            )
    return list(findings.values())


async def _stands(judge: Judge, parts: list[Part], finding: Finding) -> bool:
    if finding.verdict != BREAKS:
        return True
    parts = [("RULE", finding.subject), *parts, ("QUOTE", finding.evidence or "")]
    return (await judge.ask(_CONFIRM, parts, _Confirmation, 200)).breaks


def _unchecked(subject: str, failure: ModelFailure) -> Finding:
    return unchecked(subject, failure.reason, str(failure), verdict="unchecked")
