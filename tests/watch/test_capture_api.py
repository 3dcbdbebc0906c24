"""`record`, `load_fixture`, `start_replay` and `replay_run`, and a budget outside pytest."""

import os
import sys

import openai
import pytest

from attest import (
    BudgetExceededError,
    CaptureError,
    ReplayError,
    ReplayMissError,
    ReplayNotEvaluatedError,
    load_fixture,
    record,
    replay_run,
    start_replay,
    watch,
)
from attest.engine_manager import engine_environment
from tests.watch.agents import KEY, agent

pytestmark = pytest.mark.usefixtures("unguarded")


@pytest.fixture(autouse=True)
def project(own_environment, monkeypatch, model, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")


def fresh(order="A-17"):
    with openai.OpenAI() as client:
        return agent(client, order)


def test_a_recording_is_loaded_and_replayed_with_no_key(model, monkeypatch):
    environment = dict(os.environ)
    with record("refund", agent_id="desk") as capture:
        assert engine_environment()["OPENAI_BASE_URL"] == f"{model.url}/v1" != capture.env["OPENAI_BASE_URL"]
        with pytest.raises(CaptureError, match="in progress already"), record("second"):
            pass
        fresh()
    fixture = load_fixture(capture.result.fixture)
    assert (fixture.verified, fixture.trace.agent_id, len(fixture.exchanges)) == (True, "desk", 2)
    capture.result.test_file.write_text("mine")
    with record("refund"):
        fresh()
    assert (capture.result.test_file.read_text(), dict(os.environ)) == ("mine", environment)

    with pytest.raises(ReplayNotEvaluatedError), start_replay("refund", mode="auto"):
        fresh("B-2")
    monkeypatch.delenv("OPENAI_API_KEY")
    with start_replay("refund", mode="strict") as session:
        assert fresh() == "Refunded A-17."
    with pytest.raises(ReplayMissError, match="messages changed"), start_replay("refund", mode="strict"):
        fresh("B-2")
    assert (session.summary.replayed, len(model.requests), "OPENAI_API_KEY" in os.environ) == (2, 6, False)


def test_what_cannot_be_recorded_or_read_says_why(tmp_path):
    with pytest.raises(ZeroDivisionError), record("raised"):
        _ = fresh(), 1 / 0
    with pytest.raises(CaptureError, match="no model call"), record("idle"):
        pass
    assert not list(tmp_path.rglob("*.attest.json"))
    with pytest.raises(CaptureError, match="no drafted check fails"), record("good", expect_fail=True):
        fresh()
    with pytest.raises(ReplayError, match=r"absent\.attest\.json"):
        start_replay("absent")
    (tmp_path / "bad.attest.json").write_text('{\n"fixture_version": 1,\n!')
    with pytest.raises(CaptureError, match=r"bad\.attest\.json:3"):
        load_fixture("bad.attest.json")
    with pytest.raises(ReplayError, match=r"bad\.attest\.json:3"), watch(replay=tmp_path / "bad.attest.json"):
        pass


def test_replay_run_runs_the_recorded_command_again(attestd, model, tmp_path):
    script = tmp_path / "agent.py"
    script.write_text(
        "import json, os, urllib.request\n"
        "body = {'model': 'gpt-4.1', 'messages': [{'role': 'user', 'content': 'A-17'}]}\n"
        "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json.dumps(body).encode())\n"
    )
    command, path = [sys.executable, "agent.py"], "tests/attest/fixtures/it.attest.json"
    attestd("capture", "--name", "it", "--", *command, OPENAI_BASE_URL=f"{model.url}/v1")
    assert (replay_run(path, command=command).steps[-1].name, len(model.requests)) == ("lookup", 1)
    for other in (["other"], []):
        with pytest.raises(CaptureError, match="recorded with the command"):
            replay_run(path, command=other)
    endings = {"import time; time.sleep(60)": "did not end", "raise SystemExit(3)": "exited with 3"}
    for ending, problem in endings.items():
        script.write_text("\n".join([*script.read_text().split("\n")[:3], ending]))
        with pytest.raises(CaptureError, match=problem):
            replay_run(path, timeout=60 if "Exit" in ending else 1)
    script.write_text(script.read_text().replace("A-17", "B-2"))
    with pytest.raises(CaptureError, match="replay miss"):
        replay_run(path)


def test_a_budget_holds_outside_pytest_and_the_sdk_does_not_retry(model, monkeypatch):
    # A call with no output limit reserves 4,096 tokens, at $8 a million.
    monkeypatch.setenv("ATTEST_BUDGET_USD", "0.01")
    with pytest.raises(BudgetExceededError, match=r"could cost \$0\.033"), watch() as run:
        fresh()
    assert (model.requests, len(run.trace.steps)) == ([], 1)
