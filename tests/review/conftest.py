import subprocess
from itertools import count

import pytest

from tests.review.support import judge, output, pull_request
from tests.support.engine import EngineProcess, isolated_environment
from tests.support.forking import launch  # noqa: F401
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


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.test", "-c", "core.autocrlf=false")
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True)

    run("init")
    return run


@pytest.fixture
def commit(git, tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        git("add", "--all")
        git("commit", "--message=Change things")

    return write
