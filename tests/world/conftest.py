from tests.client.conftest import own_environment, run_pytest  # noqa: F401
