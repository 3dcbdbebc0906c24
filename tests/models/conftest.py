import pytest

from tests.support.engine import EngineProcess, isolated_environment
from tests.support.forking import launch  # noqa: F401
from tests.support.provider import ScriptedProvider, scores


@pytest.fixture
def provider():
    with ScriptedProvider() as server:
        yield server


@pytest.fixture
def start(start_engine, provider):
    """Starts an engine that calls this test's provider. Keywords are further environment variables."""
    return lambda api="openai", **variables: start_engine(**provider.environment(api) | variables)


@pytest.fixture(scope="session")
def warm_engines(tmp_path_factory, launch):  # noqa: F811
    engines = {}
    with ScriptedProvider() as server:

        def get(api):
            if api not in engines:
                environment = isolated_environment(tmp_path_factory.mktemp(api), **server.environment(api))
                engines[api] = EngineProcess(environment, launch=launch)
                engines[api].initialize()
            return engines[api]

        yield server, get
    for engine in engines.values():
        engine.kill()


@pytest.fixture
def warm(warm_engines):
    """Sets a script, and gives an engine that many tests share and the requests that it sends from now on."""
    server, get = warm_engines

    def play(*script, api="openai"):
        server.play(*(script or [scores(0.9)]))
        server.requests = []
        return get(api), server.requests

    return play
