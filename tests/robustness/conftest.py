from tests.daemon.conftest import daemon, socket_path, start_daemon
from tests.support.forking import launch

__all__ = ["daemon", "launch", "socket_path", "start_daemon"]
