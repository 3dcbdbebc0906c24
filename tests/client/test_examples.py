"""The examples that we publish, and those of the pages that we are compatible with, all run."""

import json
import re
import shutil
import subprocess
import sys
from enum import Enum

import pytest

from attestd.results.status import STATUSES, determine_status, has_http_error
from tests.support.engine import ROOT

REQUIREMENTS = ROOT.parent / "shared/requirements"
needs_requirements = pytest.mark.skipif(not REQUIREMENTS.exists(), reason="upstream's pages are not here")


def test_the_quickstart(run_pytest, tmp_path):
    shutil.copytree(ROOT / "clients/python/examples/quickstart", tmp_path, dirs_exist_ok=True)
    run = run_pytest(None)
    assert sorted(run.outcomes.values()) == ["passed"] * 5 + ["skipped"], run.output


@pytest.mark.parametrize("page", ["python.md", "assertions.md"])
def test_the_docs(run_pytest, provider, tmp_path, page):
    """A page's Python blocks make up one test module."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)
    (tmp_path / "test_page.py").write_text("\n\n".join(blocks), encoding="utf-8")
    run = run_pytest(None, "-p", "anyio.pytest_plugin", "--attest-strict", **provider.environment())
    assert set(run.outcomes.values()) == {"passed"}, run.output


def example(page, first, last, *line_starts):
    """The pages lost their code's line breaks, so each line is named by how it starts, with its indentation."""
    text = (REQUIREMENTS / page).read_text(encoding="utf-8")
    start = text.index(first)
    rest, lines = text[start : text.index(last, start) + len(last)], [""]
    for line_start in line_starts:
        at = rest.index(line_start.strip(), 1)
        lines[-1] += rest[:at]
        lines.append(" " * (len(line_start) - len(line_start.lstrip())))
        rest = rest[at:]
    return "\n".join(lines) + rest + "\n"


@needs_requirements
def test_upstreams_engine_manager_page():
    page = "engine-manager.txt"
    script = example(
        page, "import asyncio", "asyncio.run(main())", "from attest", " async with", "  response =", "  print("
    )
    script += example(page, "from attest import __version__", '"1.1.0"')
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "pass\n"


@needs_requirements
def test_upstreams_verdicts_page(run_pytest, provider):
    page = "verdicts.txt"
    statements = ("chain =", "attest.evaluate", "first_id =", "chain.output", "attest.evaluate", "assert chain")
    source = (
        "@agent('refunds')\n"
        "def refund_agent(builder, order_id):\n"
        "    builder.add_tool_call('lookup_order', args={'order_id': order_id})\n"
        "    return 'refund issued'\n"
    )
    source += example(page, "def test_refund(attest)", '"Helpful?"))', " result =", " attest.evaluate")
    source += example(
        page, "from attest.simulation", "assert run.pass_rate >= 0.8", "def trials", " return", " run =", " assert run"
    )
    source += example(
        page,
        "from attest import expectfrom",
        "== first_id",
        "from attest.result",
        "from attest.trace",
        " result = Agent",
        *(f" {each}" for each in statements),
    )
    run = run_pytest(source, **provider.environment())
    assert list(run.outcomes.values()) == ["passed"] * 3, run.output


@needs_requirements
def test_upstreams_review_page():
    text = (REQUIREMENTS / "review-outputs-and-decisions.txt").read_text(encoding="utf-8")
    exec(re.search(r"^from attest.*?^\)$", text, re.M | re.S)[0], {})


@needs_requirements
@pytest.mark.parametrize("successes", [(), (True,), (True, True), (True, False), (False,), None])
@pytest.mark.parametrize("http_error", [False, True])
def test_upstreams_status_page(successes, http_error):
    """Its code is a fragment of a server. Given that server's names, it must decide as our rule does."""
    text = (REQUIREMENTS / "test-result-status.txt").read_text(encoding="utf-8")
    metrics = json.loads(re.search(r"^\{$.*?^\}$", text, re.M | re.S)[0])["metrics"]
    if successes is not None:
        metrics = {number: {"is_successful": good} for number, good in enumerate(successes)}
    names = {
        "has_http_error_in_result": has_http_error,
        "processed_result": {"error_type": "http_error"} if http_error else {},
        "metrics_results": metrics,
        "TestResultStatus": Enum("TestResultStatus", {status.upper(): status for status in STATUSES}),
    }
    exec(re.search(r"^if has_http.*?FAIL.value\n    \)$", text, re.M | re.S)[0], names)
    ours = determine_status((metric["is_successful"] for metric in metrics.values()), False, http_error)
    assert ours == names["status_value"]
