"""`attestd calibrate` on small and large files, and what stored labels add to a cached judge check."""

import resource
import subprocess
import tempfile
from pathlib import Path
from random import Random
from statistics import median

from tests.bench.judges import judges, seconds
from tests.support.engine import BIN, EngineProcess, isolated_environment
from tests.support.provider import ScriptedProvider, scores
from tests.support.traces import run


def cpu_seconds(environment, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([BIN / "attestd", *arguments], env=environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    random, trace, checks = Random(0), run("Your parcel left Lyon."), judges(1)
    with ScriptedProvider(scores(0.9)) as provider, tempfile.TemporaryDirectory() as folder:
        environment, path = isolated_environment(folder, **provider.environment()), Path(folder, "labels.csv")
        engine = EngineProcess(environment)
        engine.initialize()
        plain = median(seconds(engine, trace, checks) for _ in range(100))
        floor = min(cpu_seconds(environment, "--version") for _ in range(3))
        print(f"--version takes {floor:.2f} s of CPU, and a cached judge check {plain * 1000:.2f} ms with no labels")
        for count in (100, 10_000, 100_000):
            path.write_text(
                "".join(f"case {n},{n % 2},{n % 2 * 0.3 + random.random() * 0.7:.2f}\n" for n in range(count))
            )
            took = cpu_seconds(environment, "calibrate", "--labels", path)
            whose = "--judge-provider", "openai", "--judge-model", "gpt-4.1"
            cpu_seconds(environment, "calibrate", "--labels", path, "--persist", *whose)
            ratio = median(seconds(engine, trace, checks) for _ in range(100)) / plain
            print(f"{count:7,} labels: calibrate takes {took:.2f} s of CPU, and the check {ratio:.2f} times as long")
        engine.finish()


if __name__ == "__main__":
    main()
