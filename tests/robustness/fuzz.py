"""Fuzzes one reader, guided by coverage: `python -m tests.robustness.fuzz READER [SECONDS]`. Needs atheris."""

import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

import atheris

from tests.robustness.mutations import mutate

with atheris.instrument_imports(include=["attestd"]):
    from attestd.checks.catalog import SPECS, spec_class
    from tests.robustness.readers import READERS

    for entry in SPECS.values():
        for reference in [entry] if isinstance(entry, str) else entry.values():
            spec_class(reference)


def main(name, seconds="120"):
    read, seeds = READERS[name]
    folder = Path(tempfile.mkdtemp(prefix="attestd-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    faults = set()

    def attempt(data):
        """Goes on after a fault, and keeps the first input that reaches each."""
        try:
            read(data)
        except Exception as fault:
            place = traceback.extract_tb(fault.__traceback__)[-1]
            if (kind := f"{place.filename}:{place.lineno}: {fault!r:.150}") not in faults:
                faults.add(kind)
                (kept := folder / f"fault-{len(faults)}").write_bytes(data)
                print(f"{kept}: {kind}", flush=True)

    def mutator(data, most, seed):
        return (mutate(data, Random(seed)) if seed % 4 else atheris.Mutate(data, most))[:most]

    limits = [f"-max_total_time={seconds}", "-max_len=30000", "-timeout=20", "-rss_limit_mb=1024"]
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={folder}/", *limits], attempt, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
