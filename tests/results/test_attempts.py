"""What a run holds after several recordings."""

import json

from tests.results.runs import run_of, stored_runs


def test_a_test_that_is_run_again_keeps_its_last_attempt(imported, results, cache_dir):
    imported(run_of("Fail", "Fail"), "--run", "one")
    imported(run_of("Pass"), "--run", "one")
    figures = results("stats")
    assert (figures["total"], figures["passed"], stored_runs(cache_dir)) == (2, 1, {"one": 2})


def test_shards_of_check_that_look_alike_are_all_kept(attestd, tmp_path, cache_dir):
    spec = {"target": "output.message", "check": "contains", "value": "yes"}
    for shard in range(2):
        messages = [{"role": "user", "content": f"case {shard}"}, {"role": "assistant", "content": "yes"}]
        record = {"messages": messages, "assertions": [{"id": "a", "type": "content", "spec": spec}]}
        (tmp_path / "shard.json").write_text(json.dumps(record))
        assert attestd("check", str(tmp_path / "shard.json"), ATTEST_RUN_ID="one").returncode == 0
    assert stored_runs(cache_dir) == {"one": 2}
