"""What a packager can leave out. BUILT_ENGINE names a file from `deploy/release.py build`, beside its table."""

import functools
import json
import os
import ssl
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
import trustme

from attest._engine import download
from attestd.cli.main import COMMANDS
from attestd.engine.methods import METHODS
from tests.agent_tools.support import connected
from tests.support.engine import ROOT, isolated_environment, request_line
from tests.support.traces import run, says

BUILT = Path(os.environ.get("BUILT_ENGINE", ""))
pytestmark = pytest.mark.skipif(not BUILT.is_file(), reason="BUILT_ENGINE is not set")


@pytest.fixture
def no_python(tmp_path):
    return {"PATH": "/nonexistent", "TMPDIR": tmp_path}


@pytest.mark.parametrize("command", [name for name, (module, _) in COMMANDS.items() if find_spec(module)])
def test_every_command_is_inside(command, cache_dir, no_python):
    environment = isolated_environment(cache_dir, **no_python)
    assert subprocess.check_output([BUILT, command, "--help"], env=environment).startswith(b"usage:")


def test_the_manual_the_skills_and_the_mcp_server_are_inside(tmp_path, cache_dir, no_python):
    environment = isolated_environment(cache_dir, **no_python)
    assert subprocess.check_output([BUILT, "guide", "mcp"], env=environment) == (ROOT / "docs/agents.md").read_bytes()
    subprocess.run([BUILT, "init", "--skills", "--mcp"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / ".claude/skills/attest/SKILL.md").is_file()
    with connected(ROOT / "docs/examples", environment, [BUILT, "mcp"]) as call:
        answer = call("run_contract", trace_path="hotel-runs.jsonl", run=1, statements=["grounded(['stay_id'])"])
    assert answer["summary"]["pass"] == 1


def test_every_method_and_library_is_inside(start_daemon, socket_path, provider, no_python):
    command = [BUILT, "serve", "--socket", socket_path]
    daemon = start_daemon(command=command, **provider.environment(), **no_python)
    try:
        client, target = daemon.client(), {"target": "output.message"}
        checks = [
            says(r"L\w+", check="regex_match"),
            ("schema", {**target, "schema": {"type": "string"}}),
            ("llm_judge", {**target, "criteria": "Is it kind?"}),
            ("embedding", {**target, "reference": "Your parcel left Lyon"}),
        ]
        assert client.outcomes(run(), *checks) == ["pass"] * 4
        assert client.result("query_drift", {"assertion_id": "c0"})["report"]["latest_score"] == 1
        assert daemon.status()["usage"]["cost_usd"] > 0
        for method in {name for name, module in METHODS.items() if find_spec(module)} - {"shutdown"}:
            reply = client.exchange(request_line(method, {"trace": 1, "format": 1, "persona": 1}))
            assert "result" in reply or reply["error"]["code"] != 3001, method
    finally:
        log = daemon.stop()  # SIGKILL would end only the process that unpacks the file
    assert "listening" in log


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_it_checks_runs_against_a_yaml_suite(cache_dir, no_python, jobs):
    folder = ROOT / "docs/examples"
    command = [BUILT, "check", folder / "hotel-runs.jsonl", "--suite", folder / "hotel-suite.yaml", "--jobs", jobs]
    checked = subprocess.run(command, env=isolated_environment(cache_dir, **no_python), capture_output=True)
    assert (b"passed" in checked.stdout, checked.stderr) == (True, b"")


def test_the_python_client_downloads_it_by_its_table(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=BUILT.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        table = json.loads(BUILT.with_name(download.CHECKSUMS.name).read_text())
        monkeypatch.setattr(download, "CHECKSUMS", tmp_path / "table.json")
        download.CHECKSUMS.write_text(json.dumps(table | {"base_url": f"https://127.0.0.1:{server.server_port}"}))
        download.install_engine(tmp_path / "engine")
    assert subprocess.check_output([tmp_path / "engine", "version"]) == b"attest-engine 1.1.0\n"
