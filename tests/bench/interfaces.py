"""One check of each type through every interface, on a small and a large run; then every command.

Each figure is the median milliseconds of one evaluation. Judges and embeddings answer from the cache.
"""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench.checks import conversation
from tests.daemon.support import DaemonProcess
from tests.support.engine import BIN, ROOT, EngineProcess, batch_params, isolated_environment, request_line
from tests.support.provider import ScriptedProvider, scores
from tests.support.traces import says

# steps: evaluations
SIZES = {8: 200, 1000: 15}
WORLD = {"world_version": 1, "definition_sha256": "0" * 64, "state": {"stays": [{"id": n} for n in range(20)]}}
CHECKS = [
    ("schema", {"target": "steps[?name=='cancel'].args", "schema": {"required": ["stay"]}}),
    ("constraint", {"field": "steps.length", "operator": "gt", "value": 1}),
    ("trace", {"check": "arg_predicate", "tool": "cancel", "arg": "eur", "op": "gte", "value": 0}),
    ("trace_tree", {"check": "all_tools_called", "tools": ["get"]}),
    ("effect", {"check": "unique", "resource": "stays", "fields": ["id"], "world": WORLD}),
    says("STRASSE"),
    ("embedding", {"target": "steps[?name=='get'].result.rate", "reference": "flex"}),
    ("llm_judge", {"target": "output.message", "criteria": "Is it clear?"}),
]
PYTEST = """
import json, statistics, time
from attest import Trace, expect

def test_all(attest):
    medians = []
    for trace, kind, spec, count in json.load(open("cases.json")):
        run, times = Trace.from_dict(trace), []
        for _ in range(count):
            start = time.perf_counter()
            assert attest.evaluate(expect(run).assertion(kind, spec)).passed
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times) * 1000)
    json.dump(medians, open("medians.json", "w"))
"""
VITEST = """
import { readFileSync, writeFileSync } from "node:fs";
import { attestExpect } from "@attest-ai/core";
import { evaluate } from "@attest-ai/vitest";
import { expect, it } from "vitest";

it("all", { timeout: 600_000 }, async () => {
  const medians = [];
  for (const [trace, kind, spec, count] of JSON.parse(readFileSync("cases.json", "utf8"))) {
    const times = [];
    for (let round = 0; round < count; round++) {
      const start = performance.now();
      const result = await evaluate(attestExpect(trace).assertion(kind, spec));
      times.push(performance.now() - start);
      expect(result.passed).toBe(true);
    }
    medians.push(times.sort((a, b) => a - b)[count >> 1]);
  }
  writeFileSync("medians.json", JSON.stringify(medians));
});
"""
COMMANDS = [
    "version",
    "doctor",
    "init",
    "cache stats",
    "status --socket daemon.sock",
    "trace convert one.json",
    "check one.json --suite suite.json --report report.json",
    "baseline pin --tag main --report report.json",
    "policy evaluate --policy attest.policy.yaml --report report.json --baseline main",
    "report summary --report report.json",
    "report junit --report report.json --out junit.xml",
    "results stats",
    "results list",
    "review pr.json",
]


def timed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def on_the_wire(peer, cases):
    def ask(line):
        assert peer.exchange(line)["result"]["results"][0]["status"] == "pass"

    lines = [(request_line("evaluate_batch", batch_params(trace, (kind, spec))), n) for trace, kind, spec, n in cases]
    return [median(timed_ms(lambda line=line: ask(line)) for _ in range(count)) for line, count in lines]


class Project:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def run_ms(self, *command):
        def run():
            ended = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
            assert ended.returncode == 0, ended.stdout[-2000:] + ended.stderr[-2000:]

        return timed_ms(run)

    def in_runner(self, name, source, *command):
        self.write(name, source)
        self.run_ms(*command, name)
        return json.loads((self.folder / "medians.json").read_text())

    def on_the_command_line(self, cases):
        """What one more record adds to `attestd check`, storing its result included."""
        figures = []
        for trace, kind, spec, count in cases:
            self.write("suite.json", json.dumps([{"type": kind, "spec": spec}]))
            ends = []
            for records in (1, count * 10 + 1):
                self.write("runs.jsonl", f"{json.dumps(trace)}\n" * records)
                ends.append(self.run_ms(BIN / "attestd", "check", "runs.jsonl", "--suite", "suite.json"))
            figures.append((ends[1] - ends[0]) / (count * 10))
        return figures

    def time_commands(self):
        self.write("one.json", json.dumps({"messages": [{"role": "assistant", "content": "It left Lyon."}]}))
        self.write("suite.json", json.dumps([{"type": "content", "spec": says("lyon")[1]}]))
        self.write("pr.json", json.dumps({"pr": {"diffs": {"a.py": "@@ -0,0 +1 @@\n+x = 1\n"}}, "outputs": []}))
        python = min(self.run_ms(sys.executable, "-c", "pass") for _ in range(5))
        print(f"\n{'command':20}{'ms':>6}{'÷ starting Python':>20}")
        for command in map(str.split, COMMANDS):
            best = min(self.run_ms(BIN / "attestd", *command) for _ in range(3))
            name = " ".join(word for word in command[:2] if word.isalpha())
            print(f"{name:20}{best:6.0f}{best / python:20.1f}", flush=True)


def main():
    traces = {size: conversation(size, random.Random(size)) for size in SIZES}
    cases = [(traces[size], kind, spec, count) for size, count in SIZES.items() for kind, spec in CHECKS]
    with TemporaryDirectory() as name, ScriptedProvider(scores(0.9)) as provider:
        folder = Path(name)
        env = isolated_environment(folder / "cache", **provider.environment(), PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
        project = Project(folder, env | {"ATTEST_ENGINE_PATH": str(BIN / "attest-engine")})
        project.write("cases.json", json.dumps(cases))
        (folder / "node_modules").symlink_to(ROOT / "clients/ts/node_modules")
        engine, daemon = EngineProcess(env), DaemonProcess(folder / "daemon.sock", env)
        try:
            engine.initialize()
            columns = {
                "stdio": on_the_wire(engine, cases),
                "socket": on_the_wire(daemon.wait_until_ready().client(), cases),
                "pytest": project.in_runner("test_all.py", PYTEST, BIN / "pytest", "-p", "attest"),
                "Vitest": project.in_runner("all.test.mjs", VITEST, "node", "node_modules/vitest/vitest.mjs", "run"),
                "check": project.on_the_command_line(cases),
            }
            print(f"{'type':12}{'steps':>6}" + "".join(f"{title:>9}" for title in columns))
            for (trace, kind, _, _), figures in zip(cases, zip(*columns.values(), strict=True), strict=True):
                print(f"{kind:12}{len(trace['steps']):6}" + "".join(f"{figure:9.2f}" for figure in figures))
            project.time_commands()
        finally:
            engine.kill()
            daemon.process.kill()


if __name__ == "__main__":
    main()
