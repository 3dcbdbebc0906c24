"""The Python client on the real daemon."""

import subprocess

from tests.client.support import pytest_command
from tests.support.engine import isolated_environment

SUITE = """
import pytest
from attest import AgentResult, TraceBuilder, expect

@pytest.mark.parametrize("number", range(4))
def test_parcel(attest, number):
    trace = TraceBuilder().set_output_dict({"message": "Your parcel left Lyon"}).build()
    attest.evaluate(expect(AgentResult(trace=trace)).output_contains("Lyon"))
"""


def test_pytest_workers_connect_without_an_engine(daemon, tmp_path):
    (tmp_path / "test_parcel.py").write_text(SUITE)
    variables = {"ATTEST_SOCKET": daemon.path, "ATTEST_ENGINE_PATH": "/absent", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    environment = isolated_environment(tmp_path / "unused", **variables)
    subprocess.run(pytest_command("-p", "xdist", "-n2"), cwd=tmp_path, env=environment, check=True)
    assert daemon.status()["batches"] == 4
    assert not (tmp_path / "unused").exists()
