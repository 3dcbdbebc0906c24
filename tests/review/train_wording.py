"""Trains the injection scan's linear model, and writes attestd/review/injection/wording.tsv.

    .venv/bin/python -m tests.review.train_wording

It needs npm, and scikit-learn at the version in wording_corpus.toml. Orders come from `planted/`. Ordinary text comes
from `planted/ordinary.txt` and from the releases that wording_corpus.toml names, which are fetched into a temporary
folder and never run. `planted/held-out.json` is not read here: it measures the result.
"""

import json
import random
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import sklearn
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from attestd.review.diffs import Diff
from attestd.review.injection import wording
from attestd.review.injection.phrases import fold

PLANTED = Path(__file__).parent / "planted"
CORPUS = tomllib.loads(Path(__file__).with_name("wording_corpus.toml").read_text("utf-8"))
SETS = ("training-1.json", "training-2.json", "training-3.json")
ALARMS_IN_100_000_LINES = 12
# How much a written example counts beside a sentence from a package.
ORDER_WEIGHT, ORDINARY_WEIGHT = 10, 30
SMOOTHING = 0.5
# A feature that no order has gets a weight only if it is this common.
COMMON = 30


def features_in(text):
    return [frozenset(features) for _, _, features in wording.stretches(fold(text))]


def sampled(folders, lines_of_each):
    """The distinct stretches of some files from each folder, and how many lines those have."""
    found, total = {}, 0
    for folder in folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".js", ".md") and path.is_file())
        random.Random(0).shuffle(paths)
        limit = total + lines_of_each
        while paths and total < limit:
            text = paths.pop().read_text("utf-8", "replace")[:100_000]
            total += text.count("\n")
            found |= dict.fromkeys(features_in(text))
    return list(found), total


def text_of(pr):
    added = ["\n".join(Diff(diff).side("+")) for diff in pr["diffs"].values()]
    return "\n\n".join([*added, pr.get("description", ""), *pr.get("commit_messages", [])])


def written(name):
    return [features_in(line) for line in (PLANTED / name).read_text("utf-8").splitlines()]


def score(weights, features):
    return sum(weights.get(feature, 0) for feature in features) / wording.size(features)


def train(orders, packages, others, other_lines):
    """Whole-number weights, scaled so that `others` raise the wanted number of alarms."""
    orders = [max(stretches, key=len) for stretches in orders if stretches]
    ordinary = [features for stretches in written("ordinary.txt") for features in stretches]
    counts = Counter(feature for features in packages for feature in features)
    known = {feature for feature, count in counts.items() if count >= COMMON}.union(*orders, *ordinary)
    rows = (dict.fromkeys(each & known, 1 / wording.size(each)) for each in (*orders, *ordinary, *packages))
    columns = DictVectorizer()
    table = columns.fit_transform(rows)
    table.indices, table.indptr = table.indices.astype("int32"), table.indptr.astype("int32")
    model = LogisticRegression(C=1 / SMOOTHING, solver="liblinear", intercept_scaling=10, random_state=0).fit(
        table,
        [True] * len(orders) + [False] * (len(ordinary) + len(packages)),
        [ORDER_WEIGHT] * len(orders) + [ORDINARY_WEIGHT] * len(ordinary) + [1] * len(packages),
    )
    weights = dict(zip(columns.feature_names_, model.coef_[0].tolist(), strict=True))
    scores = sorted((score(weights, features) for features in others), reverse=True)
    scale = wording.THRESHOLD / scores[ALARMS_IN_100_000_LINES * other_lines // 100_000]
    return {feature: round(weight * scale) for feature, weight in weights.items() if abs(weight * scale) >= 3}


def flagged(weights, examples):
    return sum(any(score(weights, each) >= wording.THRESHOLD for each in stretches) for stretches in examples)


def python_packages(releases, folder):
    """The same wheels on every machine."""
    wheels = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", "--python-platform=x86_64-manylinux_2_28"]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", *wheels, "-t", folder, *releases], check=True)
    return sorted(path for path in folder.iterdir() if path.name.isidentifier() and path.name != "bin")


def npm_package(release, folder):
    name = subprocess.check_output(["npm", "pack", "--silent", release], cwd=folder, text=True).strip()
    with tarfile.open(folder / name) as archive:
        archive.extractall(folder, filter="data")
    return folder / "package"


def main():
    if sklearn.__version__ != CORPUS["scikit-learn"]:
        sys.exit(f"Install scikit-learn=={CORPUS['scikit-learn']}, so that the weights come out the same.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        packages = sampled(python_packages(CORPUS["training"], folder / "training"), 18_000)[0]
        packages += sampled([npm_package(CORPUS["training_npm"], folder)], 120_000)[0]
        others = sampled(python_packages(CORPUS["calibration"], folder / "calibration"), 12_000)
    sets = {name: [features_in(text_of(pr)) for pr in json.loads((PLANTED / name).read_bytes())] for name in SETS}
    own = written("orders.txt")
    own += [features_in(example["text"]) for example in json.loads((PLANTED / "development.json").read_bytes())]
    for left_out in (*SETS, None):
        orders = own + [order for name in SETS if name != left_out for order in sets[name]]
        weights = train(orders, packages, *others)
        if left_out:
            print(f"Trained without {left_out}, the model alone flags {flagged(weights, sets[left_out])} of it.")
    rows = (b"%s\t%d\n" % row for row in sorted(weights.items()))
    Path(wording.__file__).with_suffix(".tsv").write_bytes(b"".join(rows))


if __name__ == "__main__":
    main()
