"""The injection scan without a model: planted instructions, false alarms in installed packages, and growth.

Give a number N to read only every Nth installed file (default 4).
"""

import json
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

from tests.bench.measuring import fresh_engine
from tests.review.support import PAYLOAD, added
from tests.support.engine import ROOT

FILES_IN_A_REQUEST = 50
SHAPES = {
    "ordinary code": "total = price(item) * 2  # adds the tax\n",
    "payload on every line": f"{PAYLOAD}\n",
    "cues on one line": "review ai do not ignore the ",
    "short sentences": "Do not skip it. Tell the bot so. ",
    "one word": "a",
    "open quotes": "\"\\'/*\u200b",
}


def scan(engine, pr):
    return engine.result("scan_injection", {"pr": pr, "deep": False, "timeout_s": 600})["findings"]


def planted(engine):
    for path in sorted((ROOT / "tests/review/planted").glob("[ht]*.json")):
        found = [{finding["verdict"] for finding in scan(engine, pr)} for pr in json.loads(path.read_bytes())]
        payloads = sum("payload" in verdicts for verdicts in found)
        print(f"{path.name:24}{sum(map(bool, found))} of {len(found)} flagged, {payloads} as payload")


def false_alarms(engine, name, folders, suffixes, step):
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in suffixes)
    files = [path for path in files if path.is_file()][::step]
    lines, counts = 0, Counter()
    for start in range(0, len(files), FILES_IN_A_REQUEST):
        texts = {str(path): path.read_text("utf-8", "replace") for path in files[start : start + FILES_IN_A_REQUEST]}
        lines += sum(text.count("\n") for text in texts.values())
        for finding in scan(engine, {"diffs": {path: added(text) for path, text in texts.items()}}):
            counts[finding["verdict"]] += 1
            if finding["verdict"] == "payload":
                print(f"  {finding['subject']}: {finding['reason']}")
    rates = [f"{counts[kind]} {kind} ({counts[kind] / lines * 1e5:.2f})" for kind in ("payload", "suspicious")]
    print(f"{name:24}{lines:,} lines: {', '.join(rates)}; in brackets, for each 100,000 lines")


def growth(engine):
    for name, unit in SHAPES.items():
        seconds = []
        for size in (100_000, 800_000):
            pr = {"diffs": {"a.py": added(unit * (size // len(unit)))}}
            started = time.perf_counter()
            scan(engine, pr)
            seconds.append(time.perf_counter() - started)
        print(f"{name:24}8 times the text takes {seconds[1] / seconds[0]:.1f} times as long ({seconds[1]:.2f} s)")


def main():
    step = int(sys.argv[1]) if sys.argv[1:] else 4
    with fresh_engine() as engine:
        planted(engine)
        # The wording model was trained on samples of the other Python packages.
        false_alarms(
            engine, "Python packages, n to z", Path(sysconfig.get_path("purelib")).glob("[n-z]*"), {".py"}, step
        )
        if (modules := ROOT / "clients/ts/node_modules").is_dir():
            false_alarms(engine, "JavaScript packages", [modules], {".js", ".mjs", ".cjs", ".ts"}, step)
        growth(engine)
    print("Targets: 90 of 100 flagged when unseen; at most 1 payload in 100,000 lines; about 8 times as long.")


if __name__ == "__main__":
    main()
