"""The work that a page or a figure takes, counted in SQLite's own steps, does not grow with the store."""

from contextlib import closing

import pytest
from starlette.testclient import TestClient

from attestd.results.access import Results
from attestd.store.results import key_of
from attestd.store.sqlite import SqliteDatabase
from attestd.web.app import create_app
from tests.bench.results import fill

RUN_SIZE = 30


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("store") for _ in range(2)]
    for folder, runs in zip(folders, (40, 400), strict=True):
        fill(folder, runs * RUN_SIZE, RUN_SIZE)
    return folders


def steps_for(folder, path):
    steps = []
    with closing(SqliteDatabase(folder / "attestd.db")) as store:
        with store.read() as db:
            db.sqlite.set_progress_handler(lambda: steps.append(1), 1)
        client = TestClient(
            create_app(Results(store, ""), 80, "t"), "http://localhost", headers={"Authorization": "Bearer t"}
        )
        assert client.get(path).status_code == 200
    return len(steps)


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/?before=35",
        "/runs/1",
        "/results/1",
        "/flaky",
        f"/tests/{key_of('tests/test_agent.py::test_0')}",
        "/stats",
        "/stats?test_run_id=run-1",
        "/test_runs?limit=5",
        "/test_results",
        "/test_results?status=fail",
        "/test_results?test_run_id=run-1",
    ],
)
def test_a_store_ten_times_as_large_is_no_more_work(stores, path, monkeypatch):
    # Trends and the last pass look back a fixed number of runs, which the smaller store must have too.
    monkeypatch.setattr("attestd.results.trends.WINDOW", 4 if path == "/" else 30)
    monkeypatch.setattr("attestd.results.timeline._RESULTS_BACK", 30)
    small, large = (steps_for(folder, path) for folder in stores)
    assert 0 < large < 1.5 * small
