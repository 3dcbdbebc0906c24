import pytest

from tests.client.conftest import own_environment, run_pytest, unguarded  # noqa: F401
from tests.support.forking import launch  # noqa: F401
from tests.support.provider import ScriptedProvider
from tests.watch.agents import refund_script


@pytest.fixture
def model():
    with ScriptedProvider(refund_script) as scripted:
        yield scripted
