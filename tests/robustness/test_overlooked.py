"""What a reader skips must never turn into a pass."""

import json

import pytest

from attestd.review.exclusions import Exclusions
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from tests.support.traces import run

CHECKS = [{"type": "trace", "spec": {"check": "no_duplicates"}}]


def read(**members):
    return read_run(Record("runs.json", 1, json.dumps({"trace": run(), **members}).encode()))


@pytest.mark.parametrize("key", ["assertion", "Assertions", "asertions", "assertions ", "asserts", "assert"])
def test_misspelt_assertions_are_not_skipped(key):
    with pytest.raises(ValueError, match="did you mean 'assertions'"):
        read(**{key: CHECKS})


def test_a_record_may_have_members_of_its_own():
    assert read(assertion_id="a", assertion_results=CHECKS, actions=CHECKS, sessions=CHECKS, cost=float("nan")).trace


@pytest.mark.parametrize(("pattern", "path"), [("caf\xe9.env", "a/cafe\u0301.env"), ("CAFE\u0301/", "caf\xe9/key")])
def test_an_exclusion_holds_however_its_accents_are_stored(pattern, path):
    assert Exclusions([pattern]).covers(path)
