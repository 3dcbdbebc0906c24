from tests.gate.reports import save
from tests.results.runs import query, run_of


def test_clearing_the_caches_spares_all_else_and_upstreams_store_is_never_touched(attestd, tmp_path, cache_dir):
    cache_dir.mkdir()
    (upstreams := cache_dir / "attest.db").write_bytes(b"not ours")
    save(tmp_path / "r.json", run_of("Pass", "Fail"))
    attestd("baseline", "pin", "--tag", "main", "--report", "r.json")
    attestd("results", "import", "r.json")
    attestd("results", "review", 1, "--status", "fail", "--comment", "looked twice")

    def contents():
        tables = query(cache_dir, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%cache%'")
        return {name: rows for (name,) in tables if (rows := query(cache_dir, f"SELECT * FROM {name}"))}

    before = contents()
    assert attestd("cache", "clear").returncode == 0
    assert contents() == before
    assert before.keys() >= {"baselines", "results"}
    assert "looked twice" in str(before["results"])
    assert upstreams.read_bytes() == b"not ours"
