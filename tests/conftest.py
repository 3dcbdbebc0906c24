import os
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.engine import BIN, ROOT, EngineProcess, isolated_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Under CI a watch records nothing. The tests of that rule set the variable themselves.
os.environ.pop("CI", None)
# Documented commands are run by name, also when this environment has not been activated.
os.environ["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def store_variables():
    """What else chooses this test's store. A module can override it."""
    return {}


@pytest.fixture(scope="session")
def postgres_server():
    """The class of throwaway servers, for a test that stops its own."""
    from tests.support.postgres import Postgres, programs

    if programs() is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
        give_up("needs PostgreSQL's server programs: no initdb on PATH or in /usr/lib/postgresql")
    return Postgres


@pytest.fixture(scope="session")
def postgres(postgres_server):
    with postgres_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(scope="session")
def launch():
    """What starts a test's commands, engines and daemons. `support/forking.py` has a quicker one."""
    return subprocess.Popen


@pytest.fixture
def start_engine(cache_dir, store_variables, launch):
    """Starts engines that share this test's store. Keywords are environment variables."""
    started = []

    def start(initialize=True, **variables):
        engine = EngineProcess(isolated_environment(cache_dir, **store_variables | variables), launch=launch)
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
def attestd(tmp_path, cache_dir, store_variables, launch):
    """Runs the command line in this test's folder, on this test's store. Keywords are environment variables."""

    def run(*arguments, stdin=None, **variables):
        command, pipe = [BIN / "attestd", *map(str, arguments)], subprocess.PIPE
        env = isolated_environment(cache_dir, **store_variables | variables)
        with launch(command, env=env, cwd=tmp_path, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8") as process:
            try:
                printed = process.communicate(stdin or "", timeout=120)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, *printed)

    return run


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The files of the released main."""
    packed = subprocess.run(["git", "archive", "7b3ac0c"], cwd=ROOT, capture_output=True)
    if packed.returncode:
        pytest.skip("needs the git history, which a shallow clone lacks")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], cwd=folder, input=packed.stdout, check=True)
    return folder
