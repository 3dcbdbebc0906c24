import subprocess
import sys

import pytest

from tests.adapters.refunds import needs
from tests.support.engine import ENGINE, ROOT, isolated_environment


@pytest.mark.parametrize(
    ("example", "library"), [("openai_sdk", "openai"), ("langgraph", "langchain"), ("opentelemetry", "pydantic_ai")]
)
def test_the_example_passes(example, library, cache_dir):
    needs(library)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"test_{example}.py"],
        cwd=ROOT / "clients/python/examples/real_agents",
        env=isolated_environment(cache_dir, ATTEST_ENGINE_PATH=ENGINE, EXAMPLE_LIVE="0"),
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr
