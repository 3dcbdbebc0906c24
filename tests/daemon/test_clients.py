"""The Python client on the real daemon."""

import subprocess
import sys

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
    environment = isolated_environment(tmp_path / "unused", ATTEST_SOCKET=daemon.path, ATTEST_ENGINE_PATH="/absent")
    subprocess.run([sys.executable, "-m", "pytest", "-n2"], cwd=tmp_path, env=environment, check=True)
    assert daemon.status()["batches"] == 4
    assert not (tmp_path / "unused").exists()
