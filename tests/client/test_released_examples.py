"""What the released main documents, taken from its own pages, still runs, and what it paid for is kept."""

import os
import re
import shutil
import subprocess
import sys

from tests.support.engine import BIN, ONLY_OUR_PLUGIN, EngineProcess, isolated_environment


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def test_its_pytest_examples(released, run_pytest, provider, tmp_path):
    for page in ("README.md", "docs/python.md", "docs/pytest.md", "docs/conversations.md"):
        source = "\n\n".join(blocks(released / page, "python"))
        (tmp_path / f"test_{(released / page).stem.lower()}_page.py").write_text(source, encoding="utf-8")
    shutil.copytree(released / "clients/python/examples/quickstart", tmp_path, dirs_exist_ok=True)
    run = run_pytest(None, "-p", "anyio.pytest_plugin", "--attest-strict", **provider.environment())
    assert "= 16 passed in" in run.output


def test_its_scripts(released, cache_dir):
    source = "\n".join(
        blocks(released / "docs/code-review.md", "python") + blocks(released / "docs/continuous.md", "python")
    )
    done = subprocess.run(
        [sys.executable, "-c", source], env=isolated_environment(cache_dir), capture_output=True, text=True
    )
    assert re.search(r"^False .*tax\.py is not among.*evaluated=1.*alerts=1", done.stdout, re.M | re.S), done


def test_its_commands(released, tmp_path, cache_dir):
    shutil.copytree(released / "docs/examples", tmp_path / "docs/examples")
    gate, check, results = (released / f"docs/{name}.md" for name in ("gate", "check", "results"))
    (tmp_path / "attest.policy.yaml").write_text("".join(blocks(gate, "yaml")[:2]))
    (tmp_path / "test_readme.py").write_text(blocks(released / "README.md", "python")[0])
    env = isolated_environment(cache_dir, PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", **ONLY_OUR_PLUGIN)

    def run(script):
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)

    # Forty trials do not settle a pass rate, which is a warning.
    assert ((done := run(blocks(gate, "sh")[1])).returncode, "passed 40/40" in done.stderr) == (2, True), done
    (tmp_path / "attest.policy.yaml").write_text(blocks(gate, "yaml")[0])
    assert "**Policy:** pass" in run(blocks(gate, "sh")[0]).stdout
    assert "1 passed" in run(blocks(results, "sh")[0].splitlines()[1]).stdout
    assert "6 runs: 2 passed, 4 failed" in run(blocks(check, "sh")[0]).stdout


def test_the_scores_that_it_cached_are_not_paid_for_again(released, provider, cache_dir):
    def start_released(_, **options):
        # The working directory comes first on the path, so this imports the released engine.
        script = f"import attestd.cli.main as main; assert {released.name!r} in main.__file__; main.attestd()"
        return subprocess.Popen([sys.executable, "-c", script], cwd=released, **options)

    trace = {"trace_id": "t", "input": {"question": "Hi"}, "steps": [], "output": {"message": "Hello there"}}
    judge = "llm_judge", {"target": "output.message", "criteria": "Is polite."}
    similar = "embedding", {"target": "output.message", "reference": "Hello there"}
    for launch in (start_released, subprocess.Popen):
        provider.requests.clear()
        engine = EngineProcess(isolated_environment(cache_dir, **provider.environment()), launch=launch)
        engine.initialize()
        assert engine.outcomes(trace, judge, similar) == ["pass", "pass"]
        engine.finish()
        assert bool(provider.requests) == (launch is start_released)
