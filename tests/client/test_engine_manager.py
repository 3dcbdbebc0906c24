"""Discovery, the session's lifecycle, and engines that misbehave."""

import asyncio
import os
import signal
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from attest import Assertion, ConversationMessage, SimulatePersona, expect
from attest._engine import download, link
from attest._proto.codec import ProtocolError
from attest.client import AttestClient
from attest.engine_manager import EngineManager, request_timeout, resolve_engine
from attest.exceptions import AttestError, EngineTimeoutError, EngineVersionMismatchError, ProtocolDesyncError
from attest.plugins import PluginResult, execute_plugin_assertion
from tests.client.support import fake_engine, pids_of, said
from tests.daemon.support import eventually
from tests.support.engine import ENGINE
from tests.support.provider import Say, hang

pytestmark = pytest.mark.usefixtures("unguarded")


def test_discovery_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.pathsep.join(["", str(tmp_path / "inert"), str(tmp_path / "path"), ""]))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "scripts"))
    for ignored in (".", "bin", ".attest/bin", "inert"):
        fake_engine(tmp_path / ignored / "attest-engine")
    (tmp_path / "inert/attest-engine").chmod(0o644)
    with pytest.raises(FileNotFoundError, match=r"source install.*ATTEST_ENGINE_PATH"):
        resolve_engine()
    for folder in (".attest/bin/1.1.0", "scripts", "path"):
        assert fake_engine(tmp_path / folder / "attest-engine") == resolve_engine()
    monkeypatch.setenv("ATTEST_ENGINE_PATH", fake_engine(tmp_path / "named"))
    assert resolve_engine() == str(tmp_path / "named")
    assert resolve_engine(fake_engine(tmp_path / "explicit")) == str(tmp_path / "explicit")
    with pytest.raises(FileNotFoundError, match="explicit path"):
        resolve_engine("nowhere")
    monkeypatch.setenv("ATTEST_ENGINE_PATH", "nowhere")
    with pytest.raises(FileNotFoundError, match="ATTEST_ENGINE_PATH"):
        resolve_engine()


def test_an_unactivated_environment_finds_its_own_engine(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert Path(resolve_engine()).samefile(ENGINE)


@pytest.mark.parametrize("version", ["0.9.0", "1.1.0-rc1", "1.1.01"])
def test_an_engine_of_another_version_is_never_skipped(tmp_path, monkeypatch, version):
    engine = fake_engine(tmp_path / "attest-engine", version=version)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{Path(sys.executable).parent}")
    with pytest.raises(EngineVersionMismatchError) as raised:
        resolve_engine()
    assert vars(raised.value) == {"engine_path": engine, "source": "PATH", "found": version, "required": "1.1.0"}


@pytest.mark.asyncio
async def test_lifecycle():
    manager = EngineManager()
    with pytest.raises(RuntimeError, match="start"):
        await manager.send_request("shutdown", {})
    session = await manager.start({"ATTEST_SIMULATION": "1"})
    try:
        assert (session.engine_version, session.compatible, session.max_steps_per_trace) == ("1.1.0", True, 10_000)
        assert (manager.spawn_env["ATTEST_SIMULATION"], os.environ.get("ATTEST_SIMULATION")) == ("1", None)
        first = manager._link.transport.process
        assert "simulation_mode" in (await manager.restart()).capabilities
        assert (first.returncode, manager.is_running) == (-9, True)
        with pytest.raises(ProtocolError) as refusal:
            await manager.send_request("nonsense", {})
        assert (refusal.value.code, refusal.value.data.error_type) == (-32601, "METHOD_NOT_FOUND")
        client = AttestClient(manager)
        manager.attach_client(client)
        with pytest.raises(RuntimeError, match="already"):
            AttestClient(manager)
        assert (await manager.send_request("validate_trace_tree", {"trace": said()}))["valid"]
        assert (await client.query_drift("a")).status == "no_data"
        assert (
            await client.generate_user_message(SimulatePersona("ana", "", "", 0), []) == "[simulation] Hello from ana"
        )
        second = manager._link.transport.process
    finally:
        await manager.stop()
    # The signal that follows `shutdown` may find the engine already on its way out.
    assert (second.returncode in (0, -signal.SIGTERM), manager.is_running) == (True, False)
    await manager.stop()


def test_what_the_engine_says_of_itself(connect, provider):
    bare, _ = connect(ATTEST_EMBEDDING_PROVIDER="none")
    session = bare.restart_sync()
    assert (session.protocol_version, session.encoding, session.missing) == (1, "json", [])
    assert (session.max_concurrent_requests, session.max_trace_size_bytes) == (1, 10 * 1024 * 1024)
    assert {"embedding", "llm_judge"} <= set(session.capabilities)
    assert not {"embedding_configured", "judge_configured"} & set(session.capabilities)
    configured = bare.restart_sync(provider.environment() | {"ATTEST_EMBEDDING_PROVIDER": "openai"})
    assert {"embedding_configured", "judge_configured"} <= set(configured.capabilities)


def test_pytests_options_choose_the_engine_and_its_log_level(run_pytest, tmp_path):
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\nexec "{ENGINE}" "$@"\n')
    launcher.chmod(0o755)
    run_pytest(
        "def test_it_passed(attest): attest.evaluate(expect(said()).output_contains('refund'))",
        f"--attest-engine={launcher}",
        "--attest-log-level=error",
        ATTEST_ENGINE_PATH="nowhere",
    ).assert_outcomes_match_names()
    assert set(launcher.with_suffix(".calls").read_text().splitlines()) == {"version", "--log-level=error"}


@pytest.mark.asyncio
async def test_concurrent_requests_get_their_own_answers(connect, provider):
    _, client = connect(**provider.environment())

    async def ask(number):
        chain = expect(said(f"<{number}>")).output_contains("<7>").output_contains("<7>")
        return (await client.evaluate_batch(chain.trace, chain.assertions)).results

    answers = await asyncio.gather(*map(ask, range(50)))
    assert [number for number, rows in enumerate(answers) if rows[0].status == "pass"] == [7]
    assert (await client.query_drift(answers[7][0].assertion_id, static_threshold=0)).status == "ok"
    provider.play(Say("Where is my parcel?"))
    persona, history = SimulatePersona("ana", "You wait.", "curt", 0.5), [ConversationMessage("assistant", "Hello")]
    assert await client.generate_user_message(persona, history) == "Where is my parcel?"


@pytest.mark.asyncio
async def test_a_plugins_verdict_is_submitted_unless_it_times_out(connect):
    class Plugin:
        name, plugin_type = "tone", "assertion"

        def execute(self, trace, spec):
            spec["gate"].wait()
            return PluginResult("soft_fail", 0.4, "curt")

    _, client = connect()
    trace, gate = said(), threading.Event()
    with pytest.raises(TimeoutError, match="tone"):
        await execute_plugin_assertion(Plugin(), trace, {"gate": gate}, client, trace.trace_id, "p", timeout=0.01)
    gate.set()
    await execute_plugin_assertion(Plugin(), trace, {"gate": gate}, client, trace.trace_id, "p")
    [row] = (await client.evaluate_batch(trace, [Assertion("p", "plugin", {"plugin_id": "tone"})])).results
    assert (row.status, row.score) == ("soft_fail", 0.4)


@pytest.mark.parametrize(
    ("change", "error"),
    [("engine_version='1.0.0'", EngineVersionMismatchError), ("compatible=False, missing=['x']", RuntimeError)],
)
def test_a_failed_initialization_stops_the_process(connect, tmp_path, change, error):
    engine = fake_engine(tmp_path / "engine", f"hello.update({change})")
    with pytest.raises(error):
        connect(engine)
    assert not psutil.pid_exists(pids_of(engine)[0])


@pytest.mark.asyncio
async def test_noise_stale_replies_and_a_flood_of_logs_do_no_harm(tmp_path):
    behaviour = "print('banner'); say(id=id + 1000, result='stale'); sys.stderr.write('x' * 300_000)"
    async with EngineManager(engine := fake_engine(tmp_path / "engine", behaviour)) as manager:
        assert await manager.send_request("echo", {"text": "é" * 200_000}) == {"text": "é" * 200_000}
    assert not psutil.pid_exists(pids_of(engine)[0])


def test_a_death_quotes_stderr_and_the_next_request_gets_a_new_engine(connect, tmp_path):
    manager, client = connect(fake_engine(tmp_path / "engine", "if method == 'die': sys.exit('out of \\x1b memory')"))
    with pytest.raises(ConnectionError, match=r"(?s)exited with code 1.*out of \\x1b memory"):
        client.send_request_sync("die", {})
    assert not manager.is_running
    # Only a client restarts an engine, so this also shows that the manager sends through it.
    assert manager.send_request_sync("echo", {"n": 1}) == {"n": 1}


@pytest.mark.asyncio
async def test_a_timeout_restarts_the_engine_and_fails_the_pending_requests(connect, tmp_path, monkeypatch):
    engine = fake_engine(tmp_path / "engine", "if method == 'hang': time.sleep(99)")
    manager, client = connect(engine)
    monkeypatch.setenv("ATTEST_ENGINE_TIMEOUT", "1")
    errors = await asyncio.gather(*(client.send_request("hang", {}) for _ in range(3)), return_exceptions=True)
    [timeout] = [error for error in errors if not isinstance(error, ConnectionError)]
    assert (type(timeout), timeout.method, timeout.timeout) == (EngineTimeoutError, "hang", 1)
    assert manager.is_running
    assert [psutil.pid_exists(pid) for pid in pids_of(engine)] == [False, True]


def test_stopping_asks_first_and_kills_an_engine_that_will_not_go(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "STOP_TIMEOUT_S", 0.5)
    behaviour = """
        import atexit, signal; signal.signal(15, signal.SIG_IGN); atexit.register(time.sleep, 99)
        open(f"{__file__}.{method}", "w").close()
        if method == "hang": time.sleep(99)
    """
    idle, _ = connect(engine := fake_engine(tmp_path / "engine", behaviour))
    idle.stop_sync()
    eventually((tmp_path / "engine.shutdown").exists)

    busy, client = connect(engine)
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(client.send_request_sync, "hang", {})
        eventually((tmp_path / "engine.hang").exists)
        busy.stop_sync()
    assert isinstance(pending.exception(), ConnectionError)
    assert not any(map(psutil.pid_exists, pids_of(engine)))


def test_an_engine_that_is_stopped_in_mid_request_saves_its_history(connect, provider):
    provider.play(hang())
    manager, client = connect(**provider.environment())
    process, chain = manager._link.transport.process, expect(said()).output_contains("refund")
    [row] = client.evaluate_batch_sync(said(), chain.assertions).results
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(client.evaluate_batch_sync, said(), expect(said()).passes_judge("Kind?").assertions)
        provider.wait_for_requests(1)
        manager.stop_sync()
    assert (process.returncode, type(pending.exception())) == (0, ConnectionError)
    assert asyncio.run(connect()[1].query_drift(row.assertion_id)).latest_score == 1


def test_the_documented_time_limits():
    assert (request_timeout(), link.STOP_TIMEOUT_S) == (30, 5)
    assert (download.CONNECT_TIMEOUT_S, download.TOTAL_TIMEOUT_S) == (10, 120)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("say(id=id, result={'results': []})", ProtocolDesyncError),
        ("say(id=id, result={'results': 'none'})", ProtocolDesyncError),
        ("""print('{"jsonrpc": "2.0", "id', flush=True)""", ProtocolDesyncError),
        ("print('noise\\n' * 200, flush=True)", ProtocolDesyncError),
        ("say(id=None, error={'code': -32700, 'message': 'parse error'})", ProtocolError),
    ],
)
def test_an_answer_that_is_no_answer_is_an_error(connect, tmp_path, reply, error):
    _, client = connect(fake_engine(tmp_path / "engine", f"if method == 'evaluate_batch': {reply}; continue"))
    with pytest.raises(error):
        client.evaluate_batch_sync(said(), expect(said()).output_contains("refund").assertions)


def test_conversation_checks_need_their_capability(connect, tmp_path):
    _, client = connect(fake_engine(tmp_path / "engine"))
    for feature, chain in {
        "grounded": expect(said()).grounded(["id"]),
        "called": expect(said()).tool_called("pay"),
        "if_present": expect(said()).tool_args_match_schema("pay", {}, if_present=True),
        "conversation": expect(said()).passes_judge("Kind?", target="conversation"),
    }.items():
        with pytest.raises(AttestError, match=f"{feature}.* conversation_checks"):
            client.evaluate_batch_sync(said(), chain.assertions)


@pytest.mark.parametrize("value", ["soon", "0", "nan"])
def test_a_bad_timeout_is_named(monkeypatch, value):
    monkeypatch.setenv("ATTEST_ENGINE_TIMEOUT", value)
    with pytest.raises(ValueError, match="ATTEST_ENGINE_TIMEOUT"):
        EngineManager().start_sync()
