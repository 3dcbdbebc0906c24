"""The tests of history, ledger, caches, baselines and results, collected once more to run on PostgreSQL."""

from importlib import import_module
from types import SimpleNamespace

import psycopg
import pytest

from attestd.store.postgres import PostgresDatabase
from tests.gate.conftest import cli, gate  # noqa: F401
from tests.models.conftest import provider, start  # noqa: F401
from tests.results.conftest import imported, module_cache, results  # noqa: F401
from tests.results.serving import serving
from tests.results.test_search import archive  # noqa: F401
from tests.results.test_status import stored  # noqa: F401
from tests.store.test_long_writes import shared, turns  # noqa: F401

MODULES = [
    import_module(f"tests.{name}")
    for name in (
        "gate.test_baseline",
        "models.test_budgets",
        "models.test_cache",
        "results.runs",
        "results.test_api",
        "results.test_attempts",
        "results.test_command",
        "results.test_record_run",
        "results.test_search",
        "results.test_status",
        "results.test_surfaces_agree",
        "store.test_history",
        "store.test_long_writes",
    )
]
# These are about SQLite's file, or set a scene in its dialect. test_postgres.py has their counterparts.
ONLY_SQLITE = {
    "test_a_cache_folder_that_cannot_exist_stops_no_check",
    "test_a_cap_that_cannot_be_recorded_refuses_the_call",
    "test_a_damaged_entry_is_measured_again",
    "test_a_failed_pin_keeps_the_old_baseline",
    "test_a_locked_store_does_not_hold_a_batch_past_its_deadline",
    "test_a_recording_outwaits_a_long_write_but_not_an_endless_one",
    "test_a_run_that_never_used_attest_leaves_no_store",
    "test_a_store_fault_is_an_error_reply_and_the_session_goes_on",
    "test_a_user_with_no_home_gets_verdicts_and_no_stray_folder",
    "test_an_unusable_store_is_left_alone_and_reported_once",
    "test_recording_in_process_survives_a_store_fault",
    "test_rows_wait_out_a_locked_store",
    "test_the_cache_command_names_a_store_that_it_cannot_use",
}
# These are about how an engine starts, and nothing that they look at is stored.
NO_STORE = {
    "test_a_dollar_cap_on_an_unpriced_default_judge_is_a_start_error",
    "test_a_start_needs_no_price_list_for_the_default_judge_or_own_prices",
}
globals().update(
    (name, test)
    for module in MODULES
    for name, test in vars(module).items()
    # The `warm` engine outlives a test, and keeps its own store.
    if name.startswith("test_") and name not in ONLY_SQLITE | NO_STORE and "warm" not in test.__code__.co_varnames
)


@pytest.fixture(scope="module")
def ui_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(scope="module")
def ui(module_cache, ui_url):  # noqa: F811
    with serving(module_cache, ATTEST_STORE_URL=ui_url) as served:
        yield served


@pytest.fixture
def examples():
    """The surfaces share their code whatever the store, so here fewer examples only have to try its SQL."""
    return 6


class Session:
    """As much of sqlite3's connection as the tests use to look into a store."""

    def __init__(self, url):
        self._connection = psycopg.connect(url, autocommit=True, options="-c search_path=attestd")
        self.close = self._connection.close

    def execute(self, statement):
        cursor = self._connection.execute(statement)
        return cursor if cursor.description else SimpleNamespace(fetchall=list)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


@pytest.fixture(autouse=True)
def store_variables(request, monkeypatch, cache_dir):
    """Sends the engines that a test starts, and the SQLite files that it opens itself, to one new database."""
    url = request.getfixturevalue("ui_url" if "ui" in request.fixturenames else "postgres_url")
    store = PostgresDatabase(url)
    close = store.close
    if "ui" in request.fixturenames:
        store.close = lambda: None  # or each of the many commands that run in this process would log in again
    with store.read():  # makes the tables, for a test that looks before anything is stored
        pass
    for module in [*MODULES, import_module("attestd.store.opening")]:
        monkeypatch.setattr(module, "SqliteDatabase", lambda path, read_only=False: store, raising=False)
        monkeypatch.setattr(module, "sqlite3", SimpleNamespace(connect=lambda path: Session(url)), raising=False)
    cache_dir.mkdir()
    (cache_dir / "attestd.db").touch(0o600)
    yield {"ATTEST_STORE_URL": url}
    close()
    assert (cache_dir / "attestd.db").stat().st_size == 0, "something used SQLite"
