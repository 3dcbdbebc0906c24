"""Drives the real engine process from outside."""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
ENGINE = str(BIN / "attest-engine")
ROOT = Path(__file__).parents[2]
# For a documented pytest command. Other installed plugins would double its start.
ONLY_OUR_PLUGIN = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_ADDOPTS": "-p attest"}


def isolated_environment(cache_dir, **variables):
    """This process's environment without the developer's own keys, settings and store."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ATTEST_", "PYTEST_", "OPENAI_", "ANTHROPIC_", "GOOGLE_"))
        and not name.endswith("_API_KEY")
    }
    own = {"ATTEST_CACHE_DIR": cache_dir, "ATTEST_RECONNECT_S": 0, "NO_PROXY": "127.0.0.1,localhost", **variables}
    return inherited | {name: str(value) for name, value in own.items()}


def request_line(method, params, request_id=1):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}).encode() + b"\n"


def batch_params(trace, *checks, **more):
    """`checks` are (type, spec) pairs. Their ids are c0, c1 and so on."""
    assertions = [{"assertion_id": f"c{n}", "type": kind, "spec": spec} for n, (kind, spec) in enumerate(checks)]
    return {"trace": trace, "assertions": assertions, **more}


def outcome(row):
    """The most telling word of a row."""
    if row.get("failure_class") == "spec_error":
        return "spec_error"
    return row.get("reason", row["status"])


class Peer:
    """A protocol client on any pair of binary files."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, data):
        self.writer.write(data)
        self.writer.flush()

    def receive(self):
        line = self.reader.readline()
        assert line, "the engine went away"
        return json.loads(line)

    def exchange(self, line):
        self.send(line)
        return self.receive()

    def result(self, method, params=None):
        reply = self.exchange(request_line(method, params or {}))
        assert "result" in reply, reply
        return reply["result"]

    def error(self, method, params=None):
        reply = self.exchange(request_line(method, params or {}))
        assert "error" in reply, reply
        return reply["error"]

    def initialize(self, **params):
        return self.result("initialize", {"protocol_version": 1, **params})

    def rows(self, trace, *checks, **more):
        """The rows of one batch, in the order of `checks`."""
        rows = self.result("evaluate_batch", batch_params(trace, *checks, **more))["results"]
        return sorted(rows, key=lambda row: int(row["assertion_id"][1:]))

    def outcomes(self, trace, *checks, **more):
        return [outcome(row) for row in self.rows(trace, *checks, **more)]


class EngineProcess(Peer):
    def __init__(self, env, arguments=("--log-level=warn",), launch=subprocess.Popen):
        pipe = subprocess.PIPE
        self.process = launch([ENGINE, *arguments], env=env, stdin=pipe, stdout=pipe, stderr=pipe)
        super().__init__(self.process.stdout, self.process.stdin)

    def finish(self):
        """Closes stdin, waits for a clean exit and returns the log."""
        log = self.process.communicate(timeout=30)[1].decode()
        assert self.process.returncode == 0, log
        return log

    def kill(self):
        self.process.kill()
        if not self.process.stdout.closed:
            self.process.stdout.close()
            self.process.stderr.close()
        self.process.wait()
