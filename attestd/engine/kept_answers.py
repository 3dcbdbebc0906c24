"""Finds a batch's questions among a fixture's answers. It runs in a worker."""

from contextlib import suppress
from hashlib import sha256

import msgspec

from attestd.core import Question
from attestd.scoring.kept import Kept
from attestd.scoring.measures import Measurement
from attestd.traffic.fixture import sorted_json
from attestd.traffic.matching import Shaper
from attestd.traffic.redaction import Redactor
from attestd.wire.messages import BatchParams

# They decide the verdict, and leave the measurement as it is.
_NOT_ASKED = {"threshold", "soft", "target", "if_present", "agent"}


def kept_answers(batch: BatchParams, questions: list[Question]) -> Kept:
    """A key holds nothing of this engine's settings, which a replay may lack, nor a text's ids, addresses and times."""
    shaper, kept = Shaper(Redactor().value), Kept({}, {}, batch.answers_only)
    for question in questions:
        asked = question.spec.model_dump(mode="json", exclude=_NOT_ASKED, exclude_defaults=True)
        texts = [shaper.part(text).shape for text in (question.given, question.text)]
        key = kept.keys[question.index] = sha256(b"\n".join([sorted_json(asked), *texts])).hexdigest()
        with suppress(msgspec.ValidationError):  # a missing or damaged answer is none
            answer = msgspec.convert((batch.answers or {}).get(key), Measurement)
            if 0 <= answer.score <= 1:
                kept.given[key] = answer
    return kept
