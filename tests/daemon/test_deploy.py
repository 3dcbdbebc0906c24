"""Runs as much of deploy/ as works without a service manager, a Mac or a CI service."""

import os
import plistlib
import shlex
import shutil
import signal
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.daemon.support import DaemonProcess, eventually
from tests.support.engine import BIN, ENGINE, ROOT, isolated_environment
from tests.support.traces import run, says

DEPLOY = ROOT / "deploy"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs systemd's tools")


def exec_start(service):
    (line,) = [line for line in service.read_text().splitlines() if line.startswith("ExecStart=")]
    return shlex.split(line.removeprefix("ExecStart="))


@needs_systemd
@pytest.mark.parametrize("manager", ["user", "system"])
def test_systemd_accepts_the_units(manager, tmp_path):
    units = shutil.copytree(DEPLOY / "systemd" / manager, tmp_path / "units")
    service = units / "attestd.service"
    service.write_text(service.read_text().replace(exec_start(service)[0], ENGINE))
    command = ["systemd-analyze", f"--{manager}", "verify", service, units / "attestd.socket"]
    checked = subprocess.run(command, env={**os.environ, "XDG_RUNTIME_DIR": tmp_path}, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "attestd" not in checked.stderr


@needs_systemd
def test_the_system_service_is_confined():
    service = DEPLOY / "systemd/system/attestd.service"
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", service], check=True)


@needs_systemd
def test_the_first_client_starts_the_daemon(start_daemon, socket_path, cache_dir):
    arguments = exec_start(DEPLOY / "systemd/user/attestd.service")[1:]
    activator = ["systemd-socket-activate", "--listen", socket_path, "--setenv=ATTEST_CACHE_DIR", ENGINE, *arguments]
    daemon = start_daemon(command=activator)
    assert daemon.client().outcomes(run(), says("lyon")) == ["pass"]
    assert daemon.status()["socket"] == str(socket_path)
    daemon.stop()
    assert (cache_dir / "attestd.db").exists()
    assert socket_path.exists(), "the socket is systemd's, and must be there for the next start"


@needs_systemd
def test_a_socket_unit_with_two_sockets_is_refused(start_daemon, socket_path):
    listens = ["--listen", socket_path, "--listen", socket_path.with_name("other")]
    daemon = start_daemon(command=["systemd-socket-activate", *listens, ENGINE, "serve"], wait=False)
    assert "Listening" in daemon.process.stderr.readline()
    daemon.client(False)
    assert daemon.process.wait(30) == 1
    assert "exactly one ListenStream" in daemon.process.stderr.read()


def test_the_launchd_agents_command_serves_with_the_users_settings(socket_path, cache_dir):
    home = socket_path.parent
    for folder in (".local/bin", ".config/attestd"):
        (home / folder).mkdir(parents=True)
    (home / ".local/bin/attestd").symlink_to(ENGINE)
    (home / ".config/attestd/env").write_text("ATTEST_SIMULATION=1\n")
    command = plistlib.loads((DEPLOY / "launchd/local.attestd.plist").read_bytes())["ProgramArguments"]
    daemon = DaemonProcess(home / ".attest/attestd.sock", isolated_environment(cache_dir, HOME=home), command=command)
    try:
        assert "simulation_mode" in daemon.wait_until_ready().client(False).initialize()["capabilities"]
        daemon.stop()
    finally:
        daemon.kill()
    assert "listening" in (home / ".attest/attestd.log").read_text()


def test_the_workflow_starts_and_stops_the_daemon(socket_path, cache_dir):
    workflow = YAML(typ="safe").load(DEPLOY / "ci/github-actions.yml")
    start, stop = [step["run"] for step in workflow["jobs"]["test"]["steps"] if "daemon" in step.get("name", "")]
    exported = socket_path.with_name("env")
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    environment = isolated_environment(cache_dir, RUNNER_TEMP=socket_path.parent, GITHUB_ENV=exported, PATH=path)
    subprocess.run(["bash", "-e", "-c", start], env=environment, check=True)
    environment |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
    stopped = subprocess.run(["bash", "-e", "-c", stop], env=environment, capture_output=True, text=True)
    if stopped.returncode:
        os.kill(int(environment["ATTESTD_PID"]), signal.SIGKILL)
    assert (stopped.returncode, "spend" in stopped.stdout) == (0, True), stopped.stderr
    eventually(lambda: not os.path.exists(environment["ATTEST_SOCKET"]))
