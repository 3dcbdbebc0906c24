import json
import subprocess
import sys

import pytest

from attestd.server.forwarding import with_own_settings
from attestd.wire.limits import MAX_LINE_BYTES, MIB
from attestd.wire.origin import found_project
from tests.daemon.support import eventually
from tests.support.engine import ENGINE, batch_params, isolated_environment, request_line
from tests.support.traces import call, run, says

HELLO = request_line("initialize", {"protocol_version": 1})


@pytest.fixture
def start_relay(daemon, start_engine):
    return lambda initialize=True, **variables: start_engine(initialize, ATTEST_SOCKET=daemon.path, **variables)


def forwarded(environ, **params):
    line = request_line("initialize", {"protocol_version": 1, **params})
    settings = json.loads(with_own_settings(line, environ))["params"]["settings"]
    origin = [settings.pop(f"ATTEST_{name}", None) for name in ("PROJECT", "BRANCH", "COMMIT")]
    assert origin[0] == found_project()
    return settings


def test_requests_reach_the_daemon(daemon, start_relay):
    relay = start_relay()
    assert relay.outcomes(run("Lyon", call("read", {"text": "x" * 9 * MIB})), says("lyon")) == ["pass"]
    assert relay.outcomes(run(), *[says("paris")] * 3000) == ["hard_fail"] * 3000
    assert daemon.status()["batches"] == 2


def test_requests_sent_along_with_initialize_are_passed_on(start_relay):
    relay = start_relay(False, ATTEST_RUN_ID="r")
    relay.send(HELLO + request_line("evaluate_batch", batch_params(run(), says("lyon"))) * 200)
    assert all("result" in relay.receive() for _ in range(201))


def test_it_exits_after_shutdown_with_stdin_still_open(start_relay):
    relay = start_relay()
    relay.result("shutdown")
    assert relay.process.wait(30) == 0


def test_piped_input_is_answered_in_full(daemon, attestd):
    lines = HELLO + request_line("evaluate_batch", batch_params(run(), says("lyon"))) * 500
    relayed = attestd(stdin=lines.decode().rstrip(), ATTEST_SOCKET=daemon.path)
    assert (relayed.returncode, relayed.stdout.count('"status":"pass"'), relayed.stderr) == (0, 500, "")


def test_sigterm_ends_the_relay_and_not_the_daemon(daemon, start_relay):
    relay = start_relay()
    relay.process.terminate()
    assert relay.process.wait(30) == 0
    eventually(lambda: daemon.status()["sessions"]["open"] == 0)


def test_no_daemon_is_an_error_and_no_second_engine(attestd, socket_path):
    relayed = attestd(stdin=HELLO.decode(), ATTEST_SOCKET=socket_path)
    assert (relayed.returncode, relayed.stdout) == (1, "")
    assert f"no daemon answers at {socket_path}" in relayed.stderr


def test_a_daemon_that_dies_is_reported(daemon, start_relay):
    relay = start_relay()
    daemon.kill()
    relay.send(HELLO)
    assert relay.process.wait(30) == 1
    assert b"closed the connection" in relay.process.stderr.read()


def test_settings_survive_whatever_comes_before_a_good_initialize(start_relay):
    relay = start_relay(False, ATTEST_SIMULATION="1")
    assert relay.exchange(b"{not json\n")["error"]["code"] == -32700
    assert relay.exchange(b"x" * (MAX_LINE_BYTES + 10) + b"\n")["error"]["code"] == -32600
    assert relay.error("initialize", {"protocol_version": 2})["code"] == 3003
    assert relay.error("initialize", {"protocol_version": 1, "settings": [1]})["code"] == 3003
    spelled_oddly = b"\xef\xbb\xbf" + HELLO.replace(b"initialize", rb"\u0069nitialize").replace(b"\n", b"\r\n")
    assert "simulation_mode" in relay.exchange(spelled_oddly)["result"]["capabilities"]


def test_a_bad_setting_is_named(start_relay):
    refusal = start_relay(False, ATTEST_BUDGET_USD="lots").error("initialize", {"protocol_version": 1})
    assert "ATTEST_BUDGET_USD" in refusal["message"]


def test_only_session_variables_are_forwarded():
    environ = {
        "ATTEST_BUDGET_USD": "2",
        "ATTEST_JUDGE_API_KEY": "secret",
        "ATTEST_CACHE_DIR": "/x",
        "ATTEST_RUN_ID": "",
    }
    assert forwarded(environ) == {"ATTEST_BUDGET_USD": "2"}


def test_the_xdist_run_id_serves_when_there_is_no_other():
    assert forwarded({"PYTEST_XDIST_TESTRUNUID": "x"}) == {"ATTEST_RUN_ID": "x"}
    assert forwarded({"PYTEST_XDIST_TESTRUNUID": "x", "ATTEST_RUN_ID": "r"}) == {"ATTEST_RUN_ID": "r"}


@pytest.mark.parametrize(
    ("name", "own", "sent", "expected"),
    [
        ("ATTEST_MAX_JUDGE_CALLS", "1", "9", "1"),
        ("ATTEST_MAX_JUDGE_CALLS", "9", "1", "1"),
        ("ATTEST_MAX_JUDGE_CALLS", "9", "", "9"),
        ("ATTEST_SIMULATION", "1", "0", "True"),
        ("ATTEST_JUDGE_MODEL", "a", "b", "b"),
        ("ATTEST_BUDGET_USD", "lots", "1", "lots"),
        ("ATTEST_BUDGET_USD", "1", "lots", "lots"),
    ],
)
def test_a_clients_own_settings_combine_as_in_a_spawned_engine(name, own, sent, expected):
    assert forwarded({name: own}, settings={name: sent}) == {name: expected}


def test_the_relay_imports_almost_nothing(daemon, cache_dir):
    command = [sys.executable, "-X", "importtime", ENGINE, "--log-level=warn"]
    environment = isolated_environment(cache_dir, ATTEST_SOCKET=daemon.path)
    log = subprocess.run(command, env=environment, input=HELLO, capture_output=True, check=True).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "attestd.server.relay" in imported
    assert not imported & {"anyio", "argparse", "asyncio", "attestd.engine", "attestd.log", "pydantic"}
