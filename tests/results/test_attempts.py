"""What a run holds after several recordings."""

import json

import pytest

from tests.results.runs import run_of, stored_runs


def attempt(status, input_hash, second):
    document = run_of(status, timestamp=f"2026-01-01T00:00:0{second}Z")
    document["results"][0]["input_hash"] = input_hash
    return document


@pytest.mark.parametrize(
    ("attempts", "kept"),
    [
        ([("Fail", "x", 1), ("Pass", "x", 2)], ["Pass"]),
        ([("Fail", "x", 2), ("Pass", "x", 1)], ["Fail"]),
        ([("Error", "", 1), ("Pass", "x", 2)], ["Pass"]),
        ([("Fail", "x", 1), ("Pass", "y", 1)], ["Fail", "Pass"]),
        ([("Fail", None, 1), ("Pass", None, 2)], ["Fail", "Pass"]),
    ],
)
def test_only_a_later_attempt_at_the_same_case_replaces_a_result(imported, results, attempts, kept):
    for one in attempts:
        imported(attempt(*one), "--run", "one")
    assert sorted(result["status"] for result in results("list")) == kept
    figures = results("stats")
    assert (figures["total"], figures["passed"]) == (len(kept), kept.count("Pass"))


def test_a_reviewed_attempt_stays(imported, results, cache_dir):
    imported(attempt("Fail", "x", 1), "--run", "one")
    results("review", 1, "--status", "pass", "--comment", "fine")
    imported(attempt("Fail", "x", 2), "--run", "one")
    assert stored_runs(cache_dir) == {"one": 2}


def test_shards_of_check_that_look_alike_are_all_kept(attestd, tmp_path, cache_dir):
    spec = {"target": "output.message", "check": "contains", "value": "yes"}
    for shard in range(2):
        messages = [{"role": "user", "content": f"case {shard}"}, {"role": "assistant", "content": "yes"}]
        record = {"messages": messages, "assertions": [{"id": "a", "type": "content", "spec": spec}]}
        (tmp_path / "shard.json").write_text(json.dumps(record))
        assert attestd("check", str(tmp_path / "shard.json"), ATTEST_RUN_ID="one").returncode == 0
    assert stored_runs(cache_dir) == {"one": 2}
