from tests.daemon.conftest import daemon, socket_path, start_daemon

__all__ = ["daemon", "socket_path", "start_daemon"]
