import json
import os
import pty
import signal
import socket
import subprocess

import psutil
import pytest

from attestd import __version__
from attestd.cli.main import COMMANDS
from attestd.wire.limits import MIB
from tests.support.engine import ENGINE, EngineProcess, Peer, batch_params, isolated_environment, request_line
from tests.support.traces import run, says

HELLO = request_line("initialize", {"protocol_version": 1})
BATCH = request_line("evaluate_batch", batch_params(run(), says("lyon")), 2)


def test_versions(attestd):
    assert attestd("version").stdout == "attest-engine 1.1.0\n"
    assert json.loads(attestd("version", "--json").stdout) == {"engine_version": "1.1.0", "protocol_version": 1}
    assert attestd("--version").stdout == f"attestd {__version__}\n"


def test_help_lists_the_commands(attestd):
    listed = attestd("help").stdout.partition("commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed] == [*COMMANDS, "version", "help"]


def test_bad_invocations(attestd):
    mistyped = attestd("chek")
    assert (mistyped.returncode, "did you mean 'check'" in mistyped.stderr) == (2, True)
    assert attestd("--log-level=loud").returncode == 1


def test_output_that_cannot_be_written_is_no_verdict(cache_dir):
    with open("/dev/full", "w") as full:
        ended = subprocess.run(
            [ENGINE, "baseline", "list"], stdout=full, stderr=subprocess.PIPE, env=isolated_environment(cache_dir)
        )
    assert (ended.returncode, ended.stderr) == (74, b"attestd: [Errno 28] No space left on device\n")


def test_bad_settings_are_named_together_without_their_values(attestd):
    ended = attestd(ATTEST_HISTORY_MAX_ROWS="0", ATTEST_EVAL_CONCURRENCY="hunter2", ATTEST_EMBEDDING_PROVIDER="hunter2")
    assert ended.returncode == 1
    assert "ATTEST_HISTORY_MAX_ROWS: must be greater than 0" in ended.stderr
    assert "ATTEST_EVAL_CONCURRENCY: must be a whole number" in ended.stderr
    assert "ATTEST_EMBEDDING_PROVIDER: use one of auto, " in ended.stderr
    assert "hunter2" not in ended.stderr


def test_a_session_starts_with_initialize(start_engine):
    engine = start_engine(initialize=False)
    assert engine.error("shutdown")["code"] == 3003
    assert engine.error("juggle")["code"] == -32601
    assert engine.error("initialize", {"protocol_version": 2})["code"] == 3003
    assert engine.error("initialize", {"protocol_version": 1, "settings": {"ATTEST_CACHE_DIR": "x"}})["code"] == 3003
    hello = engine.initialize(required_capabilities=["layers_1_4", "multi_agent"])
    assert (hello["compatible"], hello["missing"], hello["implementation"]["name"]) == (
        False,
        ["multi_agent"],
        "attestd",
    )
    engine.rows(run(), says("a"), ("mood", {}))
    assert engine.result("shutdown") == {"sessions_completed": 1, "assertions_evaluated": 2}
    assert engine.process.wait(30) == 0


def test_stdin_can_be_a_file_without_a_last_line_break(tmp_path, cache_dir):
    (tmp_path / "requests").write_bytes(b"\xef\xbb\xbf" + HELLO + BATCH.rstrip())
    with (tmp_path / "requests").open() as requests:
        output = subprocess.check_output([ENGINE], stdin=requests, env=isolated_environment(cache_dir))
    assert json.loads(output.splitlines()[1])["result"]["results"][0]["status"] == "pass"


def test_stdio_can_be_a_non_blocking_socket_pair(cache_dir):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    with theirs:
        process = subprocess.Popen([ENGINE], stdin=theirs, stdout=theirs, env=isolated_environment(cache_dir))
    with ours, ours.makefile("rb") as reader, ours.makefile("wb") as writer:
        peer = Peer(reader, writer)
        peer.initialize()
        assert peer.outcomes(run("x" * MIB), *[says("y")] * 2000) == ["hard_fail"] * 2000
    assert process.wait(30) == 0


def test_stdin_can_be_a_terminal(cache_dir):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, HELLO + BATCH + b"\x04")
    ended = subprocess.run([ENGINE], stdin=terminal, capture_output=True, env=isolated_environment(cache_dir))
    os.close(keyboard)
    os.close(terminal)
    assert (ended.returncode, len(ended.stdout.splitlines())) == (0, 2)
    assert b"waiting for JSON-RPC" in ended.stderr


def test_it_exits_when_nobody_reads_its_replies(start_engine):
    engine = start_engine()
    engine.process.stdout.close()
    assert engine.process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_history(start_engine, number):
    engine = start_engine()
    engine.rows(run(), says("lyon"))
    engine.process.send_signal(number)
    assert engine.process.wait(30) == 0
    assert start_engine().result("query_drift", {"assertion_id": "c0"})["report"]["latest_score"] == 1


def test_an_unread_log_blocks_nothing(cache_dir):
    engine = EngineProcess(isolated_environment(cache_dir), ["--debug"])
    for _ in range(3000):
        assert engine.error("shutdown")["code"] == 3003
    engine.process.stdin.close()
    assert engine.process.wait(30) == 0
    assert json.loads(engine.process.stderr.readline())["event"] == "refused"
    engine.kill()


def test_an_endless_line_is_not_held(start_engine):
    engine = start_engine()
    before = psutil.Process(engine.process.pid).memory_info().rss
    for _ in range(200):
        engine.send(b"x" * MIB)
    assert psutil.Process(engine.process.pid).memory_info().rss - before < 40 * MIB
    assert engine.exchange(b"\n")["error"]["data"]["error_type"] == "REQUEST_TOO_LARGE"


def test_deterministic_checks_load_neither_providers_nor_checks_in_the_engine(cache_dir):
    env = isolated_environment(cache_dir, PYTHONVERBOSE=1)
    imported = subprocess.run([ENGINE], input=HELLO + BATCH, capture_output=True, env=env).stderr.decode()
    assert "import 'attestd.server.dispatch'" in imported
    assert [
        name
        for name in ("httpx", "tenacity", "genai_prices", "onnxruntime", "attestd.checks")
        if f"import '{name}'" in imported
    ] == []


def test_it_works_with_stderr_closed(cache_dir):
    command = ["sh", "-c", 'exec "$0" --debug 2>&-', ENGINE]
    replies = subprocess.check_output(command, input=BATCH + HELLO + BATCH, env=isolated_environment(cache_dir))
    assert ["result" in json.loads(line) for line in replies.splitlines()] == [False, True, True]
