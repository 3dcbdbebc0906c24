import json
import sys
from pathlib import Path

import psutil
import pytest

from attestd.settings import Settings, SettingsError
from tests.daemon.support import eventually
from tests.models.specs import judge
from tests.support.engine import ROOT, batch_params, outcome
from tests.support.traces import run

TOKEN = "sk-ant-oat01-4c1e77b09a3f52d8"
ACP = {"ATTEST_JUDGE_PROVIDER": "acp", "ATTEST_JUDGE_ACP_COMMAND": sys.executable}


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """The variables that choose the scripted agent, and a function that gives what each of its processes saw."""
    for name in [
        "CI",
        "GITHUB_ACTIONS",
        "GITLAB_CI",
        "BUILDKITE",
        "CIRCLECI",
        "JENKINS_URL",
        "TF_BUILD",
        "TEAMCITY_VERSION",
    ]:
        monkeypatch.delenv(name, raising=False)
    log = tmp_path / "seen.jsonl"
    command = f"{sys.executable} -S {ROOT / 'tests/support/acp_agent.py'} {log}"
    variables = ACP | {"ATTEST_JUDGE_ACP_COMMAND": command, "CLAUDE_CODE_OAUTH_TOKEN": TOKEN}
    return variables, lambda: [json.loads(line) for line in log.read_text().splitlines()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_agent_judges_with_nothing_of_ours_and_leaves_nothing_behind(start_engine, agent):
    variables, seen = agent
    engine = start_engine(**variables, ANTHROPIC_API_KEY="sk-paid", LC_TIME="C", ATTEST_MAX_JUDGE_CALLS=1)
    result = engine.result("evaluate_batch", batch_params(run(), check := judge()))
    [row] = result["results"]
    assert (row["status"], row["explanation"], result["usage"]["unpriced_calls"]) == ("pass", "fine 😀", 1)
    assert row["judge_metadata"]["model"] == f"acp:{Path(sys.executable).name}"
    assert engine.outcomes(run(), check, judge()) == ["pass", "budget_exhausted"]
    capped = batch_params(run(), judge(), budget={"max_cost_usd": 5})
    assert "reports no cost" in engine.result("evaluate_batch", capped)["results"][0]["explanation"]

    [process] = seen()
    hello, session, prompt, *refusals = process["messages"]
    offered = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
    assert hello["params"]["clientCapabilities"] == offered
    assert (session["params"], process["files"]) == ({"cwd": process["cwd"], "mcpServers": []}, [])
    assert "Your parcel left Lyon" in prompt["params"]["prompt"][0]["text"]
    assert [reply.get("result") or reply["error"]["code"] for reply in refusals] == [
        {"outcome": {"outcome": "selected", "optionId": "no"}},
        {"outcome": {"outcome": "cancelled"}},
        -32601,
    ]
    assert {"PATH", "LC_TIME", "CLAUDE_CODE_OAUTH_TOKEN"} <= process["environment"].keys()
    assert not [name for name in process["environment"] if name.startswith(("ATTEST_", "ANTHROPIC_"))]
    assert not Path(process["cwd"]).exists()
    eventually(lambda: not any(map(is_running, process["pids"])))
    assert "no sandbox" in engine.finish()


def test_any_other_ending_is_no_verdict_and_is_not_retried(start_engine, agent):
    variables, seen = agent
    engine = start_engine(**variables)
    causes = {"SIGNED_OUT": "Authentication required", "SILENT": "said nothing", "CUT": "max_tokens"}
    rows = engine.rows(run(), *(judge(criteria=word) for word in causes))
    assert [outcome(row) for row in rows] == ["provider_unavailable"] * len(seen())
    for row, cause in zip(rows, causes.values(), strict=True):
        assert cause in row["explanation"]
    assert "bad token [redacted] \\x1b[2J" in rows[0]["explanation"]
    [late] = start_engine(**variables, ATTEST_JUDGE_TIMEOUT_S=1.5).rows(run(), judge(criteria="HANG"))
    assert (outcome(late), "in time" in late["explanation"]) == ("provider_unavailable", True)
    assert len(seen()) <= len(causes) + 1
    eventually(lambda: not any(is_running(pid) for process in seen() for pid in process["pids"]))


def test_the_daemon_does_not_offer_it(attestd, agent, tmp_path):
    refused = attestd("serve", "--socket", tmp_path / "s", **agent[0])
    assert (refused.returncode, "the daemon does not offer it" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"CI": ""}, "refused in CI"),
        ({"ATTEST_JUDGE_ACP_COMMAND": "no-such-agent --acp"}, "no program that can be found"),
        ({"ATTEST_JUDGE_BASE_URL": "http://127.0.0.1:1"}, "ATTEST_JUDGE_BASE_URL: cannot be used"),
        ({"ATTEST_BUDGET_USD": "1"}, "set ATTEST_MAX_JUDGE_CALLS"),
    ],
)
def test_what_stops_the_start(variables, problem):
    with pytest.raises(SettingsError, match=problem):
        Settings.from_environment(ACP | variables)
