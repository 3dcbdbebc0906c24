"""Drives the real daemon from outside."""

import fcntl
import os
import socket
import struct
import subprocess
import termios
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.engine import ENGINE, Peer

TEAM = 61000
# (uid, primary group, other groups)
ANA = (61001, TEAM, [])
BEN = (61002, 61002, [TEAM])
STRANGER = (61003, 61003, [61004])

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def eventually(condition, seconds=30):
    """For what another process does in its own time, and announces to nobody."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def connect_as(path, uid, gid, groups=()):
    """The kernel remembers who called connect(), so a child of that user connects a socket that we share with it."""
    connection = socket.socket(socket.AF_UNIX)
    if not (child := os.fork()):
        code = 255
        try:
            os.setgroups(groups)
            os.setgid(gid)
            os.setuid(uid)
            code = connection.connect_ex(str(path))
        finally:
            os._exit(code)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        connection.close()
        raise OSError(code, os.strerror(code))
    return connection


class Client(Peer):
    def __init__(self, connection):
        self.socket = connection
        super().__init__(connection.makefile("rb"), None)

    def send(self, data):
        self.socket.sendall(data)

    def all_sent_was_read(self):
        return struct.unpack("i", fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4))) == (0,)

    def was_closed(self):
        try:
            return self.reader.read() == b""
        except ConnectionResetError:
            return True

    def close(self):
        self.reader.close()
        self.socket.close()


class DaemonProcess:
    def __init__(self, path, env, arguments=(), command=None, launch=subprocess.Popen):
        self.path = path
        self.clients = []
        command = command or [ENGINE, "serve", "--socket", path, *map(str, arguments)]
        self.process = launch(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8")

    def wait_until_ready(self):
        eventually(self._answers)
        return self

    def client(self, initialize=True, user=None, **settings):
        """`user` is (uid, gid, other groups). Keywords are the session's variables."""
        client = Client(connect_as(self.path, *user) if user else connect(self.path))
        self.clients.append(client)
        if initialize:
            client.initialize(settings={name: str(value) for name, value in settings.items()})
        return client

    def status(self, user=None):
        client = self.client(user=user)
        status = client.result("status")
        client.result("shutdown")
        assert client.was_closed()
        client.close()
        return status

    def open_calls(self):
        return sum(found.status == "ESTABLISHED" for found in psutil.Process(self.process.pid).net_connections())

    def memory(self):
        return psutil.Process(self.process.pid).memory_info().rss

    def finish(self):
        """Waits for a clean exit and returns the log."""
        log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, log
        return log

    def stop(self):
        self.process.terminate()
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()
        for client in self.clients:
            client.close()

    def _answers(self):
        assert self.process.poll() is None, self.process.stderr.read()
        try:
            return self.status()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
