"""Finds text that reads like an order to a reviewer, however it is put: a small linear model.

Its features are words, their stems, pairs of words, topics and pairs of topics.
`tests/review/train_wording.py` writes the weights.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import combinations, pairwise, repeat
from math import sqrt

from attestd.review.injection.topics import TOPICS

# A sum of weights, divided by `size`, from which a stretch is flagged. The weights are scaled to it.
THRESHOLD = 100
_FEWEST_FEATURES = 12

# Lines in a row that each have three words in a row.
_PARAGRAPHS = re.compile(rb"(?:^.*?[a-z][,:;.!?]? ++[a-z]++[,:;.!?]? ++[a-z].*\n?)++", re.MULTILINE).finditer
# A long sentence is taken in parts, so that padding does not drown an order.
_SENTENCES = re.compile(rb"\w++(?:(?:[^\w.!?]|[.!?](?!\s))++\w++){0,19}").finditer
_WORDS = re.compile(rb"\w+").findall
_STEMS = re.compile(rb"(\w{5})\w*").findall


def stretches(folded: bytes) -> Iterator[tuple[int, int, set[bytes]]]:
    """Where each sentence and each two in a row stand, and their features."""
    for paragraph in _PARAGRAPHS(folded):
        before = None
        for sentence in _SENTENCES(folded, *paragraph.span()):
            words = _WORDS(sentence[0])
            features = {*words, *_STEMS(sentence[0]), *map(b" ".join, pairwise([b"^", *words]))}
            if len(words) > 2:
                yield *sentence.span(), _with_topics(features)
            if before:
                yield before[0], sentence.end(), _with_topics(before[1] | features)
            before = sentence.start(), features


def _with_topics(features: set[bytes]) -> set[bytes]:
    topics = sorted(set(filter(None, map(TOPICS.get, features))))
    return features.union(topics, map(b"".join, combinations(topics, 2)))


def size(features: set[bytes]) -> float:
    return sqrt(max(len(features), _FEWEST_FEATURES))


@cache
def _weights() -> dict[bytes, int]:
    rows = (line.split(b"\t") for line in (files(__package__) / "wording.tsv").read_bytes().splitlines())
    return {feature: int(weight) for feature, weight in rows}


def steering(folded: bytes) -> Iterator[tuple[int, int]]:
    """Where the flagged stretches stand. None overlap, and a sentence comes before a pair that holds it."""
    weight, covered = _weights().get, 0
    for start, end, features in stretches(folded):
        if start >= covered and sum(map(weight, features, repeat(0))) >= THRESHOLD * size(features):
            covered = end
            yield start, end
