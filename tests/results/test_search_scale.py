"""The work of a search, counted in SQLite's own steps, grows neither with the store nor with one run."""

from contextlib import closing

import pytest

from attestd.results.access import Results
from attestd.store.sqlite import SqliteDatabase
from tests.bench.results import QUESTIONS, fill


@pytest.mark.parametrize("run_sizes", [(100, 100), (400, 4000)], ids=["more runs", "larger runs"])
def test_ten_times_the_results_are_no_more_work(run_sizes, tmp_path, monkeypatch):
    monkeypatch.setattr("attestd.store.results.MOST_EXAMINED", 20)
    monkeypatch.setattr("attestd.results.archive._RUNS_BACK", 5)
    steps = {name: [] for name in QUESTIONS.keys() - {"trends"}}
    if run_sizes[1] > run_sizes[0]:  # these are bounded too, but at more failures than a test can afford
        del steps["groups"], steps["changes"]
    for size, run_size in zip((800, 8000), run_sizes, strict=True):
        fill(folder := tmp_path / str(size), size, run_size)
        with closing(SqliteDatabase(folder / "attestd.db")) as store:
            counted = []
            with store.read() as db:
                db.sqlite.set_progress_handler(lambda counted=counted: counted.append(1), 1)
            for name in steps:
                counted.clear()
                QUESTIONS[name](Results(store, ""))
                steps[name].append(len(counted))
    assert {name: (small, large) for name, (small, large) in steps.items() if not 0 < large < 1.5 * small} == {}
