"""The Python client on the real daemon."""

import subprocess
import sys

import pytest

from attest.client import AttestClient
from attest.engine_manager import EngineManager
from attest.exceptions import EngineTimeoutError
from tests.support.engine import batch_params, isolated_environment
from tests.support.provider import hang
from tests.support.traces import run, says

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


@pytest.mark.asyncio
async def test_a_timeout_reconnects_and_spares_the_daemon(start_daemon, provider, monkeypatch):
    provider.play(hang())
    daemon = start_daemon(**provider.environment())
    judge = "llm_judge", {"target": "output.message", "criteria": "Is it kind?"}
    monkeypatch.setenv("ATTEST_SOCKET", str(daemon.path))
    params = batch_params(run(), says("lyon"))
    async with EngineManager() as engine:
        client = AttestClient(engine)
        monkeypatch.setenv("ATTEST_ENGINE_TIMEOUT", "0.5")  # the session keeps its longer one
        with pytest.raises(EngineTimeoutError):
            await client.send_request("evaluate_batch", batch_params(run(), judge))
        monkeypatch.delenv("ATTEST_ENGINE_TIMEOUT")
        assert (await client.send_request("evaluate_batch", params))["results"][0]["status"] == "pass"
    assert daemon.status()["pid"] == daemon.process.pid
