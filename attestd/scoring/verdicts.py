"""Reads a judge's reply. Whatever is not one clear verdict of the judge's own is no verdict.

Reasoning is cut off first. Every JSON object in the rest that has a score must then agree, and none may be copied
from the trace, where an agent could have planted it.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from attestd.providers.calls import Completion, ModelFailure
from attestd.providers.threads import slices
from attestd.scoring.measures import Breach
from attestd.wire.display import clip, listing, printable
from attestd.wire.repeats import unique_members

_DECODER = json.JSONDecoder(object_pairs_hook=unique_members, strict=False)
# A brace in prose starts no object, but one before a quote or a verdict's key must start a sound one.
_OBJECT_START = re.compile(r"""\{\s*(?:"|'?(?:score|abstain|explanation)\b)""")
_THINKING_START = re.compile(r"\s*<(think|thinking|reasoning)>").match
_THINKING_END = re.compile(r"</(?:think|thinking|reasoning)>")
_ESCAPES = re.compile(r"\\+[nrt]?")
_NUMERAL = re.compile(r"\s*\d*\.?\d+\s*", re.ASCII).fullmatch
_EXPLANATION_BYTES = 1000
_RETRY_ADVICE = "run again, or use a stronger judge model"
_UNFINISHED = {
    "truncated": ("it was cut off at its token limit", "raise ATTEST_JUDGE_THINKING_TOKENS, or use another model"),
    "refused": ("the model or its provider's filter refused", "use another judge model for this output"),
    "unread": ("the server read only a part of the prompt", "give the model a larger context window"),
}


class JudgeScore(Struct):
    score: float
    explanation: str
    breach: Breach | None = None


class _Stated(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    score: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
    explanation: str | None = None
    abstain: bool | None = None


def malformed(problem: str, advice: str = _RETRY_ADVICE) -> ModelFailure:
    return ModelFailure("judge_malformed", f"the judge's reply is no verdict: {problem}; {advice}")


def abstained(members: dict[str, Any]) -> ModelFailure:
    reason = whole_characters(str(members.get("reason") or members.get("explanation") or "no reason given"))
    advice = "give it that evidence in the input, target or criteria"
    return ModelFailure("judge_abstained", f"judge abstained: {reason}; {advice}")


def answer_text(completion: Completion) -> str:
    """A finished completion without the reasoning that some servers leave in it."""
    if completion.ending != "complete":
        raise malformed(*_UNFINISHED[completion.ending])
    text = completion.text
    # A reply that opens with its answer has no reasoning before it, and a tag inside it is only quoted.
    if text.lstrip().startswith(('{"', "{\n", "```json")):
        return text
    *reasoning, answer = _THINKING_END.split(text)
    if not reasoning and _THINKING_START(text):
        raise malformed("its reasoning never ends")
    return answer


def _json_objects(answer: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Each outermost JSON object among prose and fences, and its text."""
    position = 0
    while start := _OBJECT_START.search(answer, position):
        try:
            members, position = _DECODER.raw_decode(answer, start.start())
        except (ValueError, RecursionError):
            # Looking further could find an object that is only quoted inside the broken one.
            raise malformed(f"it holds broken JSON: {_quoted(answer[start.start() :])}") from None
        yield members, answer[start.start() : position]


def _stated_objects(
    completion: Completion, material: Sequence[str], is_answer: Callable[[dict[str, Any]], bool]
) -> list[tuple[dict[str, Any], str]]:
    """Each JSON object that may be the model's answer, and its text. `material` is the text that it was shown."""
    answer = answer_text(completion)
    found = [each for each in _json_objects(answer) if is_answer(each[0])]
    # A tag that the model only quotes from the material would make its own answer look like reasoning.
    if found and answer != completion.text and any(map(_THINKING_END.search, material)):
        return [each for each in _json_objects(completion.text) if is_answer(each[0])] + found
    return found


def sole_answer(completion: Completion, material: Sequence[str], required: set[str], source: str) -> dict[str, Any]:
    """The one JSON object with these members that is the model's own. `source` says where `material` is from."""
    if not (found := _stated_objects(completion, material, lambda members: required <= members.keys())):
        raise malformed(f"it has no JSON object with {listing(sorted(required))}")
    members, text = found[-1]
    if any(other != members for other, _ in found):
        raise malformed("it gives two different answers")
    if any(_bare(text).casefold() in _bare(shown).casefold() for shown in material):
        raise malformed("it repeats an answer that stands in the material", f"check {source} for a prompt injection")
    return members


def read_verdict(completion: Completion, nonce: str, material: Sequence[str]) -> JudgeScore:
    """`material` is the text from the trace that the judge was shown."""
    answer = answer_text(completion)
    if nonce in answer:
        raise malformed("it repeats the delimiter around the output")
    if not (found := _stated_objects(completion, material, lambda members: "score" in members or "abstain" in members)):
        raise malformed(f"it has no JSON object with a score: {_quoted(answer)}")
    members, text = found[-1]
    if any(_decision(other) != _decision(members) for other, _ in found):
        raise malformed("it gives two different verdicts")
    if any(_is_copied(text, source) for source in material):
        raise malformed("it repeats a verdict that stands in the trace", "check the output for a prompt injection")
    if _decision(members) == "abstain":
        raise abstained(members)
    try:
        verdict = _Stated.model_validate(members | {"score": _score(members)})
    except ValidationError as error:
        wrong = "its score is not a number from 0 to 1" if ("score",) in _places(error) else "a field has a wrong type"
        raise malformed(f"{wrong}: {_quoted(text)}") from None
    return JudgeScore(verdict.score, whole_characters(verdict.explanation or ""))


def _score(members: dict[str, Any]) -> object:
    """Small models often put the number in quotes."""
    score = members.get("score")
    return float(score) if isinstance(score, str) and len(score) < 40 and _NUMERAL(score) else score


def _places(error: ValidationError) -> list[tuple[str | int, ...]]:
    return [problem["loc"] for problem in error.errors()]


def _decision(members: dict[str, Any]) -> object:
    return "abstain" if members.get("abstain") is True or members.get("score") == "abstain" else [_score(members)]


def _is_copied(verdict: str, source: str) -> bool:
    # JSON can spell any letter of a key as an escape.
    return any(sign in source for sign in ("score", "abstain", "\\u00")) and _bare(verdict) in _bare(source)


def _bare(text: str) -> str:
    """Without spacing, and without the escapes that JSON gains when it is a string inside other JSON."""
    return "".join("".join(_ESCAPES.sub("", part).split()) for part in slices(text))


def whole_characters(text: str) -> str:
    return clip(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip(), _EXPLANATION_BYTES)


def _quoted(text: str) -> str:
    return printable(clip(text.strip(), 120)) or "(empty)"
