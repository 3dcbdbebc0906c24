"""Three deterministic checks in a pytest test: attestd beside pydantic-evals and DeepEval, with telemetry off."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.engine import BIN, ROOT, isolated_environment

ENVIRONMENT = ROOT / ".venv-peers"
PYTHON = ENVIRONMENT / "bin" / "python"
# library: the pytest plugins that it brings
LIBRARIES = {"attestd": ["attest.plugin"], "pydantic_evals": [], "deepeval": ["deepeval.plugins.plugin"]}
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": 1, "DEEPEVAL_DISABLE_DOTENV": 1, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}


def install():
    if not PYTHON.exists():
        subprocess.run([BIN / "uv", "venv", "--quiet", "--python", sys.executable, ENVIRONMENT], check=True)
        packages = ["--editable", ROOT, "pytest", "pydantic-evals", "deepeval"]
        subprocess.run([BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "-p", PYTHON, *packages], check=True)


def run_suite(library, steps, tests):
    """The median milliseconds of a test, and the seconds of the whole pytest process."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("peer_suite.py"), Path(folder, "test_peers.py"))
        env = isolated_environment(
            Path(folder, "cache"), PEER_LIBRARY=library, PEER_STEPS=steps, PEER_TESTS=tests, **QUIET
        )
        plugins = [f"-p{plugin}" for plugin in LIBRARIES[library]]
        start = time.perf_counter()
        ended = subprocess.run(
            [PYTHON, "-m", "pytest", "-qsx", *plugins], cwd=folder, env=env, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
    return float(re.search(r"RESULT (\S+)", ended.stdout)[1]), seconds


def show(label, figures):
    ours = figures[0]
    print(
        f"{label:28}{ours:10.2f}" + "".join(f"{figure:10.2f} ({figure / ours:4.1f}×)" for figure in figures[1:]),
        flush=True,
    )


def main():
    install()
    print(f"{'':28}{'attestd':>10}{'pydantic-evals':>18}{'DeepEval':>18}")
    for steps, tests in [(5, 300), (50, 200), (2000, 20)]:
        show(f"ms a test, {steps} calls", [run_suite(library, steps, tests)[0] for library in LIBRARIES])
    show("s for pytest with one test", [min(run_suite(library, 5, 1)[1] for _ in range(3)) for library in LIBRARIES])


if __name__ == "__main__":
    main()
