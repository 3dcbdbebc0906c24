import json
import sqlite3
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from attestd.settings import Settings
from attestd.store.model_cache import ModelCache
from attestd.store.opening import open_store
from attestd.wire.limits import MIB
from tests.models.specs import judge, similar
from tests.support.provider import KEY, Say, scores
from tests.support.traces import run


def test_a_hit_keeps_the_measurement_and_takes_the_new_threshold(start, provider, cache_dir):
    provider.play(scores(0.7), scores(0.9), scores(0.85))
    spec = {"criteria": "Clear?", "repeat": 3, "bias_probes": ["position"]}
    engine = start()
    [first] = engine.rows(run(), judge(**spec))
    engine.kill()
    [again] = start(ATTEST_MAX_JUDGE_CALLS=0).rows(run(), judge(**spec, threshold=0.9, soft=True))
    assert (first["status"], again["status"], again["cost"], len(provider.requests)) == ("pass", "soft_fail", 0, 4)
    assert again["judge_metadata"] == first["judge_metadata"]
    assert all(KEY.encode() not in path.read_bytes() for path in cache_dir.iterdir())


def test_whatever_could_change_a_score_is_in_the_key(warm):
    engine, requests = warm()
    changes = [{}, {"model": "gpt-4o"}, {"rubric": "tone"}, {"rubric": "Be brief."}, {"criteria": "Other?"}]
    questions = [(run(), change) for change in [*changes, {"repeat": 2}, {"bias_probes": ["position"]}]]
    for trace, change in [*questions, (run("Other text"), {}), (run(input="Other input"), {})]:
        requests.clear()
        engine.rows(trace, judge(**{"criteria": "Keyed?"} | change))
        assert requests, (trace, change)


def test_only_a_whole_measurement_is_kept(warm):
    engine, requests = warm(Say("?"), scores(1))
    check = judge(repeat=3)
    assert [engine.outcomes(run(), check) for _ in range(3)] == [["pass"]] * 3
    assert len(requests) == 6


def test_checks_that_differ_only_in_threshold_pay_once(warm):
    engine, requests = warm()
    rows = engine.rows(run(), judge(criteria="Once?"), judge(criteria="Once?", threshold=0.95))
    assert [(row["status"], row["cost"]) for row in rows] == [("pass", 0.00028), ("hard_fail", 0)]
    assert len(requests) == 1


def test_a_damaged_entry_is_measured_again(start, provider, cache_dir):
    engine, check = start(), judge()
    engine.rows(run(), check)
    with sqlite3.connect(cache_dir / "attestd.db") as db:
        db.execute("UPDATE model_cache SET payload = x'c1'")
    assert [engine.outcomes(run(), check) for _ in range(2)] == [["pass"]] * 2
    assert len(provider.requests) == 2


def test_the_cache_command_counts_and_clears_nothing_but_caches(start, attestd, cache_dir):
    engine = start(ATTEST_RUN_ID="r", ATTEST_MAX_JUDGE_CALLS=1)
    checks = judge(), similar("Your parcel left")
    engine.rows(run(), *checks)
    stats = json.loads(attestd("cache", "stats", "--json").stdout)
    assert (stats["judge"]["entries"], stats["embedding"]["entries"], stats["judge"]["max_bytes"]) == (1, 2, 100 * MIB)
    assert "judge      1 entry removed" in attestd("cache", "clear", "judge").stdout
    assert "embedding  2 entries, 0.0 of 500 MB" in attestd("cache", "stats").stdout
    assert start(ATTEST_RUN_ID="r", ATTEST_MAX_JUDGE_CALLS=1).outcomes(run(), *checks) == ["budget_exhausted", "pass"]
    assert engine.result("query_drift", {"assertion_id": "c0"})["report"]["latest_score"] == 0.9


def test_the_cache_command_names_a_store_that_it_cannot_use(attestd, cache_dir):
    cache_dir.write_text("not a folder")
    result = attestd("cache", "clear")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot be used" in result.stderr


def small_cache(folder):
    configured = Settings(cache_dir=folder, embedding_cache_max_mb=1)
    store = open_store(configured)
    return store, ModelCache(store, configured, "ada", "embedding")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(0, 1100)), max_size=20))
def test_a_cache_keeps_to_its_size(tmp_path_factory, puts):
    store, cache = small_cache(tmp_path_factory.mktemp("sized"))
    with closing(store):
        for key, kilobytes in puts:
            cache.put(key, bytes(kilobytes * 1000))
            held, stats = cache.get("abcdefgh"), cache.stats()
            assert sum(map(len, held.values())) + 256 * len(held) == stats.bytes <= MIB
            assert kilobytes > 1048 or len(held[key]) == kilobytes * 1000


def test_the_least_recently_used_entry_goes_first(cache_dir):
    store, cache = small_cache(cache_dir)
    with closing(store):
        for key in "abc":
            cache.put(key, bytes(300_000))
        with store.write() as db:
            db.execute("UPDATE model_cache SET used_at = used_at - 86400")
        cache.get("a")
        cache.put("d", bytes(300_000))
        assert set(cache.get("abcd")) == set("acd")
