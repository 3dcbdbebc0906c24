"""A process that has made attestd's imports once, and forks to run its commands. `forking.py` is the other end.

If libraries are named after the socket, it imports only those, and its commands are `python -m MODULE ...`.
"""

import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import tempfile
import threading
from importlib import import_module

PACKAGES = ["bulk", "cli", "engine", "gate", "providers", "results", "review", "runs", "scoring", "server", "store"]
# Slow to load, and seldom used.
LEFT_OUT = {"attestd.bulk.cluster", "attestd.providers.acp", "attestd.providers.hub", "attestd.providers.local"}
MORE = ["attestd.web.app", "genai_prices.data", "httpcore", "structlog", "uvicorn"]


def load_attestd():
    for name in PACKAGES:
        for found in pkgutil.walk_packages(import_module(f"attestd.{name}").__path__, f"attestd.{name}."):
            if found.name not in LEFT_OUT:
                import_module(found.name)
    for name in MORE:
        import_module(name)


def fork_for_each(requests):
    """Returns in each new process, with its three streams and the socket that has its order."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def become_command(*descriptors):
    """Returns in a child. This process stays behind, to tell the test that child's id and then its exit code."""
    *streams, line = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=line) as test, test.makefile("rb") as reader:
        order = json.loads(reader.readline())
        if child := os.fork():
            try:
                for stream in streams:
                    os.close(stream)
                test.sendall(child.to_bytes(4))
                test.sendall(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]).to_bytes(4, signed=True))
            finally:
                os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    tempfile.tempdir = None
    sys.argv = order["command"]


if __name__ == "__main__":
    for library in (libraries := sys.argv[2:]):
        import_module(library)
    if not libraries:
        load_attestd()
    assert threading.active_count() == 1, "a process with threads is not safe to fork"
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    become_command(*fork_for_each(socket.socket(fileno=int(sys.argv[1]))))
    if libraries:
        sys.path.insert(0, os.getcwd())
        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.exit(import_module("attestd.cli.main").attestd())
