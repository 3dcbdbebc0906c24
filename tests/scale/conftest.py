import pytest

from tests.scale.generating import SUITE
from tests.support.forking import launch  # noqa: F401
from tests.support.provider import ScriptedProvider


@pytest.fixture
def provider():
    with ScriptedProvider() as server:
        yield server


@pytest.fixture(autouse=True)
def suites(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE)
    (tmp_path / "judged.yaml").write_text("- {type: llm_judge, spec: {target: output.message, criteria: Polite?}}")
