import os
import textwrap

import pytest

from attest._scope import Scope
from attest.client import AttestClient
from attest.config import reset
from attest.engine_manager import EngineManager
from tests.client.support import LIBRARIES, PytestRun, with_prelude
from tests.support.engine import isolated_environment
from tests.support.forking import launch  # noqa: F401
from tests.support.provider import ScriptedProvider


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, cache_dir):
    """The client reads this process's variables, so the developer's own are hidden."""
    wanted = isolated_environment(cache_dir)
    for name in os.environ.keys() - wanted.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name in ("ATTEST_CACHE_DIR", "ATTEST_RECONNECT_S", "NO_PROXY"):
        monkeypatch.setenv(name, wanted[name])
    yield
    reset()


@pytest.fixture
def unguarded():
    """For tests that build chains only to read them."""
    Scope.current = None


@pytest.fixture
def run_pytest(tmp_path, cache_dir):
    """Writes `source` to test_it.py, unless it is None, and runs pytest. Keywords are environment variables."""

    def run(source, *arguments, libraries=LIBRARIES, **variables):
        if source is not None:
            (tmp_path / "test_it.py").write_text(with_prelude(textwrap.dedent(source)), encoding="utf-8")
        (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --strict-markers\nfilterwarnings = error\n")
        env = isolated_environment(cache_dir, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **variables)
        return PytestRun(tmp_path, env, arguments, libraries)

    return run


@pytest.fixture
def connect():
    """Returns a started manager and its client. Keywords are the engine's variables."""
    managers = []

    def start(engine_path=None, **variables):
        managers.append(manager := EngineManager(engine_path))
        manager.start_sync({name: str(value) for name, value in variables.items()})
        return manager, AttestClient(manager)

    yield start
    for manager in managers:
        manager.stop_sync()


@pytest.fixture
def provider():
    with ScriptedProvider() as scripted:
        yield scripted
