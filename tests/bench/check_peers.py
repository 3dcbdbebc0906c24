"""`attestd check` as a whole command with default options, beside agentevals and promptfoo, with telemetry off."""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.engine import BIN, ROOT, isolated_environment

ENVIRONMENT = ROOT / ".venv-check-peers"
PROMPTFOO = ENVIRONMENT / "node_modules/.bin/promptfoo"
# Fifty runs of tau-bench's airline agent, with the calls that each should make. They are not part of the project.
AIRLINE = ROOT.parent / "shared/data/airline-labelled.jsonl"
RUNS, ROUNDS = 2000, 3
QUIET = {"PROMPTFOO_DISABLE_TELEMETRY": 1, "PROMPTFOO_DISABLE_UPDATE": 1, "LANGSMITH_TRACING": "false"}
AGENTEVALS = """
import json, sys
from agentevals.trajectory.match import create_trajectory_match_evaluator

match, passed = create_trajectory_match_evaluator(trajectory_match_mode="superset"), 0
for record in map(json.loads, open(sys.argv[1])):
    wanted = record["assertions"][0]["spec"]["calls"]
    calls = [{"function": {"name": call["tool"], "arguments": json.dumps(call["args"])}} for call in wanted]
    reference = [{"role": "assistant", "content": "", "tool_calls": calls}]
    passed += match(outputs=record["messages"], reference_outputs=reference)["score"]
print(passed, "passed")
"""
# Our name for a check, promptfoo's, and its value.
TEXT_CHECKS = [
    ("contains", "icontains", "lyon"),
    ("not_contains", "not-icontains", "sorry"),
    ("regex_match", "regex", r"PX-\d+"),
]


def install():
    if not PROMPTFOO.exists():
        subprocess.run([BIN / "uv", "venv", "-q", "--allow-existing", "-p", sys.executable, ENVIRONMENT], check=True)
        subprocess.run(
            [BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "-p", ENVIRONMENT, "agentevals"], check=True
        )
        subprocess.run(["npm", "install", "--silent", "--prefix", ENVIRONMENT, "promptfoo"], check=True)


def seconds(folder, command):
    home = tempfile.mkdtemp(dir=folder)
    env = isolated_environment(home, PROMPTFOO_CONFIG_DIR=home, **QUIET)
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert re.search(r"\d+ passed", done.stdout), done.stdout[-2000:] + done.stderr[-2000:]
    return time.perf_counter() - start


def compare(label, folder, ours, theirs, rounds=ROUNDS):
    pairs = [(seconds(folder, [BIN / "attestd", "check", *ours]), seconds(folder, theirs)) for _ in range(rounds)]
    own, other = map(median, zip(*pairs, strict=True))
    print(f"{label:34}{own:7.2f} s {other:7.2f} s {other / own:6.1f}×", flush=True)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def airline(folder):
    """Each copy has its own customer and payment ids, so that few specs and results come up twice."""
    lines = AIRLINE.read_text(encoding="utf-8").splitlines()
    copies = (re.sub(r"(?<=[a-z]_)\d{4}\b", rf"\g<0>{n}", line) for n in range(RUNS // len(lines)) for line in lines)
    write_lines(folder / "runs.jsonl", (json.loads(line) | {"id": n} for n, line in enumerate(copies)))
    compare(
        "expected calls, and agentevals",
        folder,
        ["runs.jsonl"],
        [ENVIRONMENT / "bin/python", "-c", AGENTEVALS, "runs.jsonl"],
    )


def answers(folder):
    rng, words = random.Random(1), "the parcel left depot today and will arrive by van or train soon".split()  # noqa: SIM905
    texts = [f"PX-{n} is in Lyon: {' '.join(rng.choices(words, k=60))}" for n in range(RUNS)]
    write_lines(
        folder / "answers.jsonl",
        (
            {"messages": [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": text}]}
            for text in texts
        ),
    )
    ours = [
        {"type": "content", "spec": {"target": "output.message", "check": name, "value": value}}
        for name, _, value in TEXT_CHECKS
    ]
    theirs = [{"type": name, "value": value} for _, name, value in TEXT_CHECKS]
    for name, value in {"suite.json": ours, "checks.json": theirs, "outputs.json": texts}.items():
        (folder / name).write_text(json.dumps(value))
    command = [
        PROMPTFOO,
        "eval",
        "--assertions",
        "checks.json",
        "--model-outputs",
        "outputs.json",
        "--no-table",
        "--no-progress-bar",
    ]
    compare("three text checks, and promptfoo", folder, ["answers.jsonl", "--suite", "suite.json"], command, 1)


def main():
    install()
    print(f"{f'{RUNS:,} runs':34}{'attestd':>9} {'other':>9}")
    with tempfile.TemporaryDirectory() as name:
        if AIRLINE.exists():
            airline(Path(name))
        answers(Path(name))


if __name__ == "__main__":
    main()
