import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.engine import BIN, EngineProcess, isolated_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start_engine(cache_dir):
    """Starts engines that share this test's store. Keywords are environment variables."""
    started = []

    def start(initialize=True, **variables):
        engine = EngineProcess(isolated_environment(cache_dir, **variables))
        started.append(engine)
        if initialize:
            engine.initialize()
        return engine

    yield start
    for engine in started:
        engine.kill()


@pytest.fixture(scope="session")
def shared_engine(tmp_path_factory):
    """One engine for all the tests that leave no state behind."""
    engine = EngineProcess(isolated_environment(tmp_path_factory.mktemp("shared-cache")))
    engine.initialize()
    yield engine
    engine.kill()


@pytest.fixture
def attestd(tmp_path, cache_dir):
    """Runs the command line in this test's folder, on this test's store. Keywords are environment variables."""

    def run(*arguments, stdin=None, **variables):
        return subprocess.run(
            [BIN / "attestd", *map(str, arguments)],
            cwd=tmp_path,
            env=isolated_environment(cache_dir, **variables),
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )

    return run
