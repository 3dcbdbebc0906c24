"""Real pytest runs, and scripted stand-ins for an engine that misbehaves."""

import json
import re
import sys
import textwrap
from xml.etree import ElementTree

import attest
from attest import TraceBuilder
from tests.support.forking import run_module

PRELUDE = """\
import os, pytest
from attest import *
from attest.simulation import *

def said(message="refund issued", **metadata):
    return AgentResult(TraceBuilder("desk").set_output(message=message).set_metadata(**metadata).build())

"""


# What nearly every run would spend its first tenths of a second importing.
LIBRARIES = "pytest", "pdb", "unittest", "xml.etree.ElementTree", "asyncio", "psutil"
WITH_OPENAI = *LIBRARIES, "openai.resources.chat", "genai_prices.data"


def with_prelude(source):
    """`import *` would load every adapter and server, so this imports only the names that the source holds."""
    names = set(attest.__all__).intersection(re.findall(r"\w+", PRELUDE + source))
    return PRELUDE.replace("from attest import *", f"from attest import {', '.join(sorted(names))}") + source


def said(message="refund issued"):
    return TraceBuilder("desk").set_output(message=message).build()


def pytest_arguments(*arguments):
    # Other installed plugins only slow a run down. A test that needs one names it with -p.
    return ["-p", "attest", "-p", "no:cacheprovider", *map(str, arguments)]


def pytest_command(*arguments):
    return [sys.executable, "-m", "pytest", *pytest_arguments(*arguments)]


class PytestRun:
    """`outcomes` and `messages` are by test name, as pytest itself saw them. `libraries` are imported ahead."""

    def __init__(self, folder, env, arguments, libraries):
        self.folder = folder
        (folder / "junit.xml").unlink(missing_ok=True)
        arguments = pytest_arguments("--junitxml=junit.xml", "--attest-report=out/report.json", *arguments)
        finished = run_module("pytest", arguments, libraries, env, folder)
        self.code, self.output = finished.returncode, finished.stdout + finished.stderr
        self.outcomes, self.messages = {}, {}
        if (folder / "junit.xml").exists():
            for case in ElementTree.parse(folder / "junit.xml").iter("testcase"):
                name, ending = case.get("name"), next(iter(case), None)
                self.outcomes[name] = "passed" if ending is None else ending.tag.replace("failure", "failed")
                message = "" if ending is None else ending.get("message")
                self.messages[name] = ending.text if message.startswith("Failed: ") else message

    @property
    def report(self):
        return json.loads((self.folder / "out/report.json").read_text(encoding="utf-8"))

    def test(self, name):
        [entry] = [test for test in self.report["tests"] if test["name"] == name]
        return entry

    def rows(self, name):
        return [row for row in self.report["results"] if row["test_id"].endswith(f"::{name}")]

    def assert_outcomes_match_names(self):
        """Each test's name ends in the outcome that it should have."""
        assert self.outcomes, self.output
        assert self.outcomes == {name: name.split("[")[0].rsplit("_", 1)[1] for name in self.outcomes}, self.output


_FAKE_ENGINE = """\
#!{python}
import json, os, sys, time
if sys.argv[1:] == ["version"]:
    sys.exit(print("attest-engine {version}"))
with open(__file__ + ".pids", "a") as pids:
    print(os.getpid(), file=pids)
def say(**members):
    print(json.dumps(dict(jsonrpc="2.0", **members)), flush=True)
hello = dict(engine_version="{version}", protocol_version=1, capabilities=["layers_1_4"], missing=[], compatible=True)
for line in sys.stdin:
    request = json.loads(line)
    method, id, params = request["method"], request["id"], request["params"]
{behaviour}
    say(id=id, result=hello if method == "initialize" else params)
"""


def fake_engine(path, behaviour="pass", version="1.1.0"):
    """`behaviour` runs for each request, before an answer that echoes its params."""
    path.parent.mkdir(parents=True, exist_ok=True)
    body = textwrap.indent(textwrap.dedent(behaviour), "    ")
    path.write_text(_FAKE_ENGINE.format(python=sys.executable, version=version, behaviour=body))
    path.chmod(0o755)
    return str(path)


def pids_of(engine):
    with open(f"{engine}.pids") as pids:
        return [int(line) for line in pids]
