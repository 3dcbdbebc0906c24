import json

import pytest

from tests.client.conftest import run_pytest  # noqa: F401
from tests.daemon.conftest import socket_path, start_daemon  # noqa: F401
from tests.gate.reports import save
from tests.results.browsing import browser, visit  # noqa: F401
from tests.results.serving import serving
from tests.support.forking import launch  # noqa: F401


@pytest.fixture(scope="module")
def module_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("results-cache")


@pytest.fixture(scope="module")
def ui(module_cache):
    """One server, and one store, for the tests of a file."""
    with serving(module_cache) as served:
        yield served


@pytest.fixture
def results(attestd):
    """Runs `attestd results ... --json`, which has to succeed."""

    def run(*arguments, **variables):
        done = attestd("results", *arguments, "--json", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def imported(results, tmp_path):
    return lambda report, *more, **variables: results("import", save(tmp_path / "r.json", report), *more, **variables)
