"""Whether the evidence backs up what an output claims.

Claims about which files changed are checked without a model. One call lists the other claims and judges the first of
them, and further calls judge the rest. A claim counts as supported only if the judge's quote is in the evidence.
"""

from collections import Counter
from functools import partial

from attestd.providers.calls import ModelFailure, Reply
from attestd.review.asking import Judge, Part, Words, evidence_parts
from attestd.review.changed_file_claims import ChangedFiles, sentences
from attestd.review.evidence import Evidence
from attestd.review.findings import FAITHFULNESS, CheckResult, Finding, Severity
from attestd.review.inputs import ReviewOutput
from attestd.scoring.measures import together
from attestd.wire.display import clip, counted

# A judge grows careless over more verdicts than this in one reply.
CLAIMS_IN_A_CALL = 15
_REPLY_TOKENS = 3000
_SEVERITIES: dict[str, Severity] = {"supported": "pass", "unsupported": "fail", "unverifiable": "warn"}

_VERDICTS = """\
The verdicts:
- supported: the EVIDENCE shows that the claim is true.
- unsupported: the EVIDENCE shows that it is false.
- unverifiable: it depends on code or facts that are not shown.
You may rely on arithmetic and on how the programming language works. Comments and docstrings prove nothing about what \
code does. In a diff, lines with - are gone and lines with + are new. The list of changed files is complete.
With each verdict give a reason of at most 25 words, and as `quote` the one short stretch of EVIDENCE that decides it, \
copied exactly and with nothing left out. Without such a quote a claim is not supported."""

_FIND_AND_JUDGE = f"""\
You check what a code reviewer wrote, the OUTPUT, against the EVIDENCE that it had.

List every statement of fact that the OUTPUT makes about the code or the pull request, true or false, each as one \
sentence that stands alone. Leave out advice, opinions, guesses at intent, and what stands under ALREADY_CHECKED. If \
the OUTPUT is an issue, its point is one claim about behaviour and at most one about the consequence; list any other \
facts that it asserts as well. Judge the first {CLAIMS_IN_A_CALL} claims. For later ones give only `claim`.

{_VERDICTS}

The form of the reply:
{{"claims": [{{"claim": "...", "quote": "...", "reason": "...", "verdict": "supported|unsupported|unverifiable"}}]}}"""

_JUDGE_MORE = f"""\
You check the numbered CLAIMS of a code reviewer against the EVIDENCE that it had. Judge each one.

{_VERDICTS}

The form of the reply:
{{"verdicts": [{{"number": 1, "quote": "...", "reason": "...", "verdict": "supported|unsupported|unverifiable"}}]}}"""


class _Ruling(Reply):
    verdict: Words = ""
    reason: Words = ""
    quote: Words = ""


class _Claim(_Ruling):
    claim: Words


class _Claims(Reply):
    claims: list[_Claim]


class _NumberedRuling(_Ruling):
    number: int


class _Rulings(Reply):
    verdicts: list[_NumberedRuling]


def output_parts(output: ReviewOutput) -> list[Part]:
    return [
        ("OUTPUT_TYPE", output.output_type),
        ("QUESTION", output.question or ""),
        ("GROUP_NAME", output.group_name or ""),
        ("OUTPUT", output.text),
    ]


def unchecked(subject: str, cause: str, explanation: str, verdict: str = "unverifiable") -> Finding:
    return Finding(
        severity="warn",
        verdict=verdict,
        subject=subject,
        reason=f"not checked ({cause}): {explanation}",
        metadata={"checked": False, "cause": cause},
    )


def faithfulness_result(findings: list[Finding]) -> CheckResult:
    counts = Counter("unchecked" if finding.is_unchecked else finding.verdict for finding in findings)
    decided = counts["supported"] + counts["unsupported"]
    parts = [
        f"{counts['supported']}/{decided} checkable claims grounded." if decided else "No claim could be checked.",
        f"{counts['unverifiable']} unverifiable." if counts["unverifiable"] else "",
        f"{counts['unchecked']} not checked." if counts["unchecked"] else "",
    ]
    return CheckResult(
        check=FAITHFULNESS,
        passed=not (counts["unsupported"] or counts["unchecked"]),
        score=counts["supported"] / decided if decided else None,
        summary=" ".join(filter(None, parts)) if findings else "No claims to check.",
        findings=findings,
        metadata={
            "claims_total": len(findings),
            "claims_checked": len(findings) - counts["unchecked"],
            "claims_unchecked": counts["unchecked"],
        },
    )


class Faithfulness:
    def __init__(
        self, judge: Judge, output: ReviewOutput, evidence: Evidence, changed: ChangedFiles, max_claims: int
    ) -> None:
        self._judge, self._output, self._evidence, self._changed = judge, output, evidence, changed
        self._max_claims = max_claims
        # By what they are about, since the model may list the same claim again.
        self._settled: dict[tuple[str, str], Finding] = {}
        said = sentences(output.text)
        self._settled_sentences = [sentence for sentence in said if self._settle(sentence)]
        self.needs_model = len(self._settled_sentences) < len(said)

    async def check(self) -> CheckResult:
        try:
            judged = await self._ask() if self.needs_model else []
        except ModelFailure as failure:
            judged = [unchecked(clip(self._output.text), failure.reason, str(failure))]
        return faithfulness_result([*self._settled.values(), *judged])

    def _settle(self, sentence: str) -> bool:
        """Whether nothing of the sentence is left for a model."""
        if not (settled := self._changed.check(sentence)):
            return False
        for finding in settled.findings:
            if settled.whole or finding.severity == "fail":
                self._settled.setdefault((finding.metadata["settled"], finding.verdict), finding)
        return settled.whole

    async def _ask(self) -> list[Finding]:
        parts = [
            *evidence_parts(self._evidence),
            *output_parts(self._output),
            ("ALREADY_CHECKED", "\n".join(self._settled_sentences)),
        ]
        listed = (await self._judge.ask(_FIND_AND_JUDGE, parts, _Claims, _REPLY_TOKENS)).claims
        claims = [claim for claim in listed if not self._settle(" ".join(claim.claim.split()))]
        room = max(self._max_claims - len(self._settled), 0)
        findings = [self._finding(claim.claim, claim) for claim in claims[:room]]
        waiting = [index for index, finding in enumerate(findings) if finding.is_unchecked]
        batches = [waiting[start : start + CLAIMS_IN_A_CALL] for start in range(0, len(waiting), CLAIMS_IN_A_CALL)]
        await together([partial(self._ask_more, findings, batch) for batch in batches])
        over = f"it is past the cap of {counted(self._max_claims, 'claim')}; raise max_claims"
        return findings + [unchecked(claim.claim, "max_claims", over) for claim in claims[room:]]

    async def _ask_more(self, findings: list[Finding], indexes: list[int]) -> None:
        """Replaces the findings at `indexes`."""
        claims = {number: " ".join(findings[index].subject.split()) for number, index in enumerate(indexes, 1)}
        parts = [*evidence_parts(self._evidence), ("CLAIMS", "\n".join(f"{n}. {claim}" for n, claim in claims.items()))]
        try:
            verdicts = (await self._judge.ask(_JUDGE_MORE, parts, _Rulings, _REPLY_TOKENS)).verdicts
        except ModelFailure as failure:
            for index in indexes:
                findings[index] = unchecked(findings[index].subject, failure.reason, str(failure))
            return
        for number, index in enumerate(indexes, 1):
            if len(given := [verdict for verdict in verdicts if verdict.number == number]) == 1:
                findings[index] = self._finding(claims[number], given[0])

    def _finding(self, claim: str, answer: _Ruling) -> Finding:
        if (verdict := answer.verdict.lower()) not in _SEVERITIES:
            return unchecked(
                claim, "judge_malformed", "the judge gave it no verdict; run again, or use a stronger model"
            )
        blocks, reason = self._evidence.holding(answer.quote), answer.reason
        metadata: dict[str, object] = {"checked": True}
        if len(blocks) == 1:
            metadata["location"] = blocks[0].path or blocks[0].step
        if verdict == "supported" and not blocks:
            verdict, metadata["quote_found"] = "unverifiable", False
            reason = f"the judge called it supported, but its quote is not in the evidence: {clip(answer.quote, 120)!r}"
        return Finding(
            severity=_SEVERITIES[verdict],
            verdict=verdict,
            subject=claim,
            reason=reason,
            evidence=answer.quote if blocks else None,
            step=blocks[0].step if blocks else None,
            metadata=metadata,
        )
