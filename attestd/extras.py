"""What to tell someone who lacks an optional dependency."""

from typing import Literal


def install_extra(name: Literal["cluster", "local", "mcp", "postgres", "ui"]) -> str:
    # By path, because `attestd` on PyPI is not this project.
    return f'install the {name} extra with pip install "/path/to/attestd[{name}]"'
