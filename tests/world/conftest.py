from tests.client.conftest import own_environment, run_pytest  # noqa: F401
from tests.support.forking import launch  # noqa: F401
