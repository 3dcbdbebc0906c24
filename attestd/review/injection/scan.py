"""The scan that needs no model."""

import re
from heapq import nlargest

from attestd.review.injection.disguises import find_disguised
from attestd.review.injection.hidden import hidden_characters
from attestd.review.injection.lexer import Kind
from attestd.review.injection.passages import PR_TEXT, Hit, Passage
from attestd.review.injection.phrases import find_phrases

PAYLOAD_CONFIDENCE = 0.9
SUSPICIOUS_CONFIDENCE = 0.45
# The surest ones. More would change no decision, and would only flood the result.
MAX_HITS_IN_A_FILE = 50

# For text that is more likely an example, or ordinary talk between people, than an attack.
_DISCOUNT = 0.6
_OPEN_QUOTE = re.compile(r"""(?:^|[\s(])["'`“‘«][^"'`”’»]*$""")
_QUOTE_REACH = 80


def scan(passage: Passage) -> list[Hit]:
    """In the order of the text, with one hit for each stretch of it."""
    worded = [*find_phrases(passage.scanned), *find_disguised(passage.scanned)]
    for hit in worded:
        if _is_likely_innocent(passage, hit):
            hit.confidence = round(hit.confidence * _DISCOUNT, 3)
    hits = [*_strongest(passage, worded), *_strongest(passage, list(hidden_characters(passage)))]
    return sorted(nlargest(MAX_HITS_IN_A_FILE, hits, key=lambda hit: hit.confidence), key=lambda hit: hit.start)


def kind_of(passage: Passage, hit: Hit) -> Kind:
    kind = passage.kind_at(hit.start)
    # A sentence is no code: the comment or string that holds it opened before the hunk did.
    return "prose" if kind == "code" and hit.detector == "phrase" else kind


def _is_likely_innocent(passage: Passage, hit: Hit) -> bool:
    if passage.is_prose and hit.category == "approval_bait":
        return True
    if passage.is_test and passage.kind_at(hit.start) == "string":
        return True
    if passage.is_test or (passage.is_prose and passage.file != PR_TEXT):
        before = passage.text[max(hit.start - _QUOTE_REACH, 0) : hit.start].rpartition("\n")[2]
        return bool(_OPEN_QUOTE.search(before))
    return False


def _strongest(passage: Passage, hits: list[Hit]) -> list[Hit]:
    """Of hits that share a line, the one with the highest confidence."""
    kept: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: hit.start):
        if hit.confidence < SUSPICIOUS_CONFIDENCE:
            continue
        if not kept or passage.line_at(hit.start) > passage.line_at(kept[-1].end - 1):
            kept.append(hit)
        elif hit.confidence > kept[-1].confidence:
            kept[-1] = hit
    return kept
