"""Runs every benchmark, or those named: `make bench ONLY="checks gate"`."""

import subprocess
import sys
from pathlib import Path

from tests.support.engine import ENGINE, ROOT

WIRE = ROOT.parent / "shared" / "bench" / "wirebench.py"


def commands():
    scripts = [path for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "__main__" in path.read_text()]
    found = {path.stem: [sys.executable, "-m", f"tests.bench.{path.stem}"] for path in scripts}
    found["vitest"] = ["npm", "--prefix", "clients/ts", "run", "--silent", "bench"]
    if WIRE.exists():
        found["wire"] = [sys.executable, str(WIRE), ENGINE]
    return found


def main():
    known = commands()
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
    failed = []
    for name in sys.argv[1:] or known:
        print(f"\n== {name}", flush=True)
        if subprocess.run(known[name], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"\nfailed or missed a target: {', '.join(failed)}")


main()
