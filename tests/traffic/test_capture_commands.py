import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from attestd.cli.agent_process import run_agent
from attestd.settings import Settings
from tests.support.engine import ENGINE, isolated_environment
from tests.traffic.scripted import ModelServer, ask, chat, claude, recorded

SECRET = "shop/9f8e7d6c+5b4a"
FIXTURE = Path("tests/attest/fixtures/run.attest.json")
SDK_AGENT = [sys.executable, str(Path(__file__).with_name("sdk_agent.py"))]
# Quicker to start than an SDK.
PLAIN_AGENT = """
import json, os, time, urllib.request as http
body = {"model": "gpt-4o", "messages": [{"role": "user", "content": os.environ["PROMPT"]}]}
http.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()).read()
print("answered", flush=True)
time.sleep(float(os.environ.get("WAIT", 0)))
"""
PLAIN = ["--", sys.executable, "agent.py"]


def script(path, request):
    reply, size = claude if path.endswith("/messages") else chat, 3 * request.get("stream", False)
    if len(request["messages"]) == 1:
        return reply(call=("refund", {"order_id": "A-17", "email": "ann@a.test"}), size=size)
    return reply(f"Told ann@a.test, using {SECRET}.", size=size)


@pytest.fixture
def model():
    with ModelServer(script) as server:
        yield server


@pytest.fixture
def start(tmp_path, monkeypatch, model, launch):
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(PLAIN_AGENT)
    own = {"OPENAI_API_KEY": "test-key-1", "ANTHROPIC_API_KEY": "test-key-2", "SHOP_TOKEN": SECRET, **model.variables}

    def start(*arguments, **variables):
        env = isolated_environment(tmp_path, **own | {"PROMPT": "Refund A-17 for ann@a.test"} | variables)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return launch([ENGINE, *arguments], env=env, encoding="utf-8", **pipes)

    return start


@pytest.fixture
def run(start):
    def run(*arguments, code=0, **variables):
        process = start(*arguments, **variables)
        output, errors = process.communicate()
        assert process.returncode == code, errors
        return output, errors

    return run


@pytest.fixture
def stored(start):
    FIXTURE.parent.mkdir(parents=True)
    FIXTURE.write_bytes(content := recorded((ask("hi"), chat("hello"))))
    return content


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_real_sdk_is_captured_and_replayed(run, model, sdk):
    output, errors = run("capture", "--name", "run", "--json", "--", *SDK_AGENT, sdk)
    assert f"using {SECRET}" in errors
    assert json.loads(output).items() >= {"outcome": "verified", "exchanges": 2, "exit_code": 0}.items()
    content = FIXTURE.read_text()
    assert [leak for leak in ("9f8e", "ann@", "test-key") if leak in content] == []

    changed = {"PROMPT": "Refund A-17 for bo@b.test", "SHOP_TOKEN": "another-secret"}
    output, errors = run("replay", "--name", "run", "--trace-out", "t.json", "--", *SDK_AGENT, sdk, **changed)
    assert output == "Told bo@b.test, using another-secret.\n"
    assert "attest replay: 2 replayed · 0 live model calls · $0.00" in errors
    assert len(model.requests) == 2
    trace = json.loads(Path("t.json").read_text())
    assert [step["args"]["email"] for step in trace["steps"] if step["type"] == "tool_call"] == ["bo@b.test"]
    assert trace["metadata"]["cost_usd"] == json.loads(content)["trace"]["metadata"]["cost_usd"] > 0

    assert "no semantic change" in run("capture", "--refresh", "run", "--yes")[0]
    assert (FIXTURE.read_text(), len(model.requests)) == (content, 4)


def test_a_replay_lends_the_key_that_its_fixture_needs_and_no_judge_takes_it(run, stored):
    Path("agent.py").write_text(PLAIN_AGENT + "print(os.environ['OPENAI_API_KEY'], os.environ['ANTHROPIC_API_KEY'])")
    output, _ = run("replay", "--name", "run", *PLAIN, PROMPT="hi", OPENAI_API_KEY="", ANTHROPIC_API_KEY="")
    _, key = output.split()
    assert not Settings.from_environment({"OPENAI_API_KEY": key}).has_judge


@pytest.mark.parametrize("command", [["capture"], ["replay", "--mode=auto"]])
def test_a_budget_stops_a_looping_command_before_the_call(run, stored, model, command):
    """Each call reserves $0.0003 and a little, and costs $0.00035."""
    Path("agent.py").write_text(
        """
import json, os, urllib.request as http
body = json.dumps({"model": "gpt-4o", "max_tokens": 10, "messages": [{"role": "user", "content": "go"}]}).encode()
for _ in range(9):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    http.urlopen(http.Request(url, body, {"authorization": "Bearer test-key-1"})).read()
"""
    )
    _, errors = run(*command, "--name", "run", *PLAIN, code=1, ATTEST_BUDGET_USD="0.0012")
    assert "ATTEST_BUDGET_USD has" in errors
    assert "ATTEST_BUDGET_USD: " in run(*command, "--name", "run", *PLAIN, code=2, ATTEST_BUDGET_USD="lots")[1]
    assert (len(model.requests), FIXTURE.read_bytes()) == (3, stored)


def test_a_miss_and_an_unused_recording_fail_a_replay(run, stored, model):
    output, errors = run("replay", "--name", "run", "--json", *PLAIN, PROMPT="ho", code=1)
    assert '- "hi"\n+ "ho"' in errors
    assert json.loads(output)["summary"].items() >= {"misses": 1, "unused": 1, "mode": "strict"}.items()
    idle = ["--", sys.executable, "-c", ""]
    assert "never asked for" in run("replay", "--name", "run", *idle, code=1)[1]
    run("replay", "--fixture", str(FIXTURE), "--allow-unused", *idle)
    assert model.requests == []


def test_refresh_asks_first_and_shows_what_changed(run, model):
    run("capture", "--name", "run", *PLAIN, PROMPT="one")
    assert "agent.py" in run("capture", "--refresh", "run", code=2)[1]
    assert len(model.requests) == 1
    assert '- "one"\n+ "two"' in run("capture", "--refresh", "run", "--yes", PROMPT="two")[0]
    run("capture", "--name", "run", *PLAIN, "--token", "abc")
    assert "taken out" in run("capture", "--refresh", "run", "--yes", code=1)[1]


def test_a_stopped_or_empty_capture_leaves_the_old_fixture(start, run, stored):
    process = start("capture", "--name", "run", *PLAIN, WAIT=60)
    assert process.stdout.readline() == "answered\n"
    process.send_signal(signal.SIGTERM)
    assert "stopped by a signal" in process.communicate()[1]
    assert process.returncode == 1
    assert "no model call" in run("capture", "--name", "run", "--", sys.executable, "-c", "", code=1)[1]
    assert "stdin ended" in run("capture", "--name", "run", "--serve", code=1)[1]
    assert [path.read_bytes() for path in FIXTURE.parent.iterdir()] == [stored]


def test_serve(start):
    def session(command, request, last_line):
        process = start(command, "--name", "run", "--serve")
        url = json.loads(process.stdout.readline())["env"]["OPENAI_BASE_URL"]
        httpx.post(f"{url}/chat/completions", json=request, trust_env=False).raise_for_status()
        return json.loads(process.communicate(last_line + "\n")[0]), process.returncode

    Path(".env").write_text('export DB_PASSWORD="from a file" # comment\n')
    finalize = json.dumps({"finalize": True, "environ": ["LATE_KEY=from=the-caller"]})
    result = session("capture", ask("from a file, from=the-caller"), finalize)
    assert result == ({"fixture": str(FIXTURE), "verified": True, "outcome": "verified"}, 0)
    result, code = session("replay", ask("[redacted], [redacted]"), "stop")
    assert (result["summary"]["replayed"], code) == (1, 0)


def test_check_redaction(run, stored):
    run("capture", "--check-redaction", str(FIXTURE))
    FIXTURE.write_bytes(recorded((ask("hi"), chat(SECRET, size=2))))
    found = json.loads(run("capture", "--check-redaction", str(FIXTURE), "--json", code=1)[0])
    assert {"kind": "split_across_deltas", "path": "exchanges[0].response.body"} in found["secrets"]


def test_capture_from_an_export(run):
    pairs = [("gen_ai.operation.name", "execute_tool"), ("gen_ai.tool.name", "pay")]
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in pairs]
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": attributes}
    Path("spans.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    run("capture", "--name", "run", "--from", "spans.json", "--result-file", "result.json")
    assert json.loads(Path("result.json").read_text())["outcome"] == "verified"
    assert "cannot be replayed" in run("replay", "--name", "run", *PLAIN, code=1)[1]


def test_check_and_trace_read_a_fixture(run, stored):
    assert json.loads(run("trace", "convert", str(FIXTURE))[0]) == json.loads(stored)["trace"]
    assert run("trace", "check", str(FIXTURE))[0].startswith("ok: run")
    spec = {"check": "not_contains", "target": "output.message", "value": "bye"}
    Path("suite.json").write_text(json.dumps({"assertions": [{"type": "content", "spec": spec}]}))
    run("check", "--suite", "suite.json", str(FIXTURE))


@pytest.mark.parametrize(
    "arguments",
    [
        ["capture", "--name", "../up", "--serve"],
        ["capture", "--name", "run"],
        ["capture", "--name", "run", "--serve", "--world", "w.yaml"],
        ["capture", "--name", "run", "--from", "spans.json", "--world", "w.yaml"],
        ["replay", "--name", "run", "--serve", "--json"],
    ],
)
def test_bad_usage(run, arguments):
    run(*arguments, code=2)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the build change the loader's path")
@pytest.mark.parametrize("own", [None, "/opt/lib"])
def test_the_single_file_builds_libraries_do_not_reach_the_agent(own, monkeypatch, capfd):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/tmp/_MEI1")
    if own:
        monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", own)
    run_agent(["sh", "-c", "echo ${LD_LIBRARY_PATH-None}"], {}, quiet=False)
    assert capfd.readouterr().out == f"{own}\n"
