"""`doctor --judge`, and the function that it judges its runs with."""

import json

import pytest

from attestd.cli.judge_probe import probe
from attestd.settings import Settings
from tests.support.provider import Fail, Say, scores


def judge_that_gives(good, bad):
    return lambda request: scores(bad if any(w in request.prompt for w in ("bananas", "$95", "Not my")) else good)


@pytest.mark.parametrize(
    ("script", "variables", "words", "calls"),
    [
        (judge_that_gives(0.7, 0.7), {}, "does not tell good from bad", 6),
        (judge_that_gives(1, 0.8), {}, "would pass a bad answer", 6),
        (judge_that_gives(0.7, 0), {}, "would fail a good answer", 6),
        (Say("Nice."), {}, "ATTEST_JUDGE_STRUCTURED=1", 6),
        (Fail(401), {}, "provider_auth", 6),
        (judge_that_gives(1, 0), {"ATTEST_MAX_JUDGE_CALLS": "4"}, "2 of 6 answers got no score (budget_exhausted)", 4),
        (judge_that_gives(1, 0), {"ATTEST_SIMULATION": "1"}, "simulation", 0),
    ],
)
def test_a_judge_that_does_not_show_its_worth_is_a_problem(provider, cache_dir, script, variables, words, calls):
    provider.play(script)
    settings = Settings.from_environment({**provider.environment(), "ATTEST_CACHE_DIR": str(cache_dir), **variables})
    notes = list(probe(settings))
    assert ([state for state, _ in notes].count("problem"), len(provider.requests)) == (1, calls)
    assert words in notes[-1][1]


def test_doctor_asks_anew_each_time_and_only_when_told_to(attestd, provider):
    provider.play(judge_that_gives(0.9, 0.1))
    assert (attestd("doctor", **provider.environment()).returncode, provider.requests) == (0, [])
    report = json.loads(attestd("doctor", "--judge", "--json", **provider.environment()).stdout)
    assert report["ok"]
    assert report["notes"][-1]["detail"].endswith("good answers scored 0.9, 0.9, 0.9 and bad ones 0.1, 0.1, 0.1")
    provider.play(scores(0.9))
    assert attestd("doctor", "--judge", **provider.environment()).returncode == 1
