from itertools import count

import pytest

from tests.review.support import judge, output, pull_request
from tests.support.engine import EngineProcess, isolated_environment
from tests.support.provider import ScriptedProvider

_models = count()


@pytest.fixture(scope="session")
def judged_engine(tmp_path_factory):
    with ScriptedProvider() as server:
        engine = EngineProcess(isolated_environment(tmp_path_factory.mktemp("review"), **server.environment()))
        engine.initialize()
        yield engine, server
        engine.kill()


@pytest.fixture
def provider(judged_engine):
    server = judged_engine[1]
    server.play(judge())
    server.requests, server.peak = [], 0
    return server


@pytest.fixture
def review(judged_engine, provider):
    """Reviews through a shared engine. A model name of its own keeps each test from the others' cached answers."""
    model = f"model-{next(_models)}"

    def run(*outputs, **params):
        params = {"pr": pull_request(), "outputs": list(outputs) or [output()], "model": model, **params}
        return judged_engine[0].result("review_code", params)

    return run
