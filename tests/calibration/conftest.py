from tests.support.forking import launch  # noqa: F401
