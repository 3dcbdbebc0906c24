import tempfile
from pathlib import Path

import pytest

from tests.daemon.support import DaemonProcess
from tests.support.engine import isolated_environment
from tests.support.forking import launch  # noqa: F401
from tests.support.provider import ScriptedProvider


@pytest.fixture
def socket_path():
    """Short enough for a socket's address, and in a folder that other users can enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder, "d.sock")


@pytest.fixture
def start_daemon(socket_path, cache_dir, launch):  # noqa: F811
    """Starts daemons on this test's socket and store. Keywords are environment variables."""
    started = []

    def start(*arguments, wait=True, command=None, **variables):
        env = isolated_environment(cache_dir, **variables)
        started.append(DaemonProcess(socket_path, env, arguments, command, launch))
        return started[-1].wait_until_ready() if wait else started[-1]

    yield start
    for daemon in started:
        daemon.kill()


@pytest.fixture
def provider():
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
