"""With ATTEST_SOCKET set, the client connects to the daemon and starts no engine."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from attest import Assertion
from attest.exceptions import EngineTimeoutError
from tests.client.support import said
from tests.daemon.conftest import socket_path, start_daemon  # noqa: F401
from tests.support.provider import hang

# ruff: noqa: F811
JUDGED = "def test_it(attest): attest.evaluate(expect(said()).output_contains('refund').passes_judge('Kind?'))"


def test_a_session_uses_the_daemons_keys_and_its_own_settings(run_pytest, start_daemon, socket_path, provider):
    start_daemon(**provider.environment())
    variables = {"ATTEST_SOCKET": socket_path, "ATTEST_ENGINE_PATH": "nowhere", "ATTEST_JUDGE_API_KEY": "not sent"}
    assert run_pytest(JUDGED, **variables, ATTEST_SIMULATION=1).messages == {"test_it": "not evaluated: simulation"}
    assert run_pytest(JUDGED, "--attest-budget=0", **variables).messages == {
        "test_it": "not evaluated: budget_exhausted"
    }
    assert run_pytest(JUDGED, **variables).outcomes == {"test_it": "passed"}
    assert len(provider.requests) == 1


def test_the_sessions_variables_are_forwarded_and_no_others(connect, socket_path):
    names = "SIMULATION MAX_JUDGE_CALLS BUDGET_USD MAX_SOFT_FAILURES RUN_ID ENGINE_TIMEOUT JUDGE_TIMEOUT_S JUDGE_MODEL"
    names += " PROJECT BRANCH COMMIT"
    own = {f"ATTEST_{name}": "1" for name in [*names.split(), "JUDGE_META_EVAL", "EMBEDDING_MODEL", "EVAL_CONCURRENCY"]}
    with socket.socket(socket.AF_UNIX) as server, ThreadPoolExecutor() as pool:
        server.bind(str(socket_path))
        server.listen()
        pool.submit(connect, ATTEST_SOCKET=socket_path, ATTEST_JUDGE_API_KEY="k", ATTEST_JUDGE_PRICE_IN=1, **own)
        with server.accept()[0] as connection, connection.makefile() as lines:
            _, hello = json.loads(lines.readline()), json.loads(lines.readline())
    assert hello["params"]["settings"] == own


def test_nothing_answering_is_an_error(connect, socket_path):
    with pytest.raises(ConnectionError, match="no daemon answers"):
        connect(ATTEST_SOCKET=socket_path)


def test_a_timeout_reconnects_and_spares_the_daemon(connect, start_daemon, socket_path, provider, monkeypatch):
    provider.play(hang())
    served = start_daemon(**provider.environment())
    manager, client = connect(ATTEST_SOCKET=socket_path)
    monkeypatch.setenv("ATTEST_ENGINE_TIMEOUT", "0.3")
    with pytest.raises(EngineTimeoutError):
        client.evaluate_batch_sync(said(), [Assertion("", "llm_judge", {"target": "output.message"})])
    monkeypatch.delenv("ATTEST_ENGINE_TIMEOUT")
    assert client.send_request_sync("validate_trace_tree", {"trace": said()})["valid"]
    manager.stop_sync()
    assert served.process.poll() is None


def test_a_daemon_that_goes_away_is_named(connect, start_daemon, socket_path):
    served = start_daemon()
    _, client = connect(ATTEST_SOCKET=socket_path)
    served.process.kill()
    served.process.wait()
    with pytest.raises(ConnectionError, match="closed the connection"):
        client.send_request_sync("validate_trace_tree", {"trace": said()})
