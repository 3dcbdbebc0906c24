"""The secrets of a project's `.env` file, which an agent may load although they are not in the environment."""

import io
from pathlib import Path

from dotenv import dotenv_values

from attestd.files import FileProblem, read_text
from attestd.traffic.redaction import secrets_in
from attestd.wire.limits import MIB


def secrets_in_dotenv(folder: Path) -> list[str]:
    """Raises FileProblem if the file is there and cannot be read. A folder of that name is a virtual environment."""
    path = folder / ".env"
    if not path.exists() or path.is_dir():
        return []
    if not path.is_file():
        raise FileProblem(f"{path}: is not a regular file, so its secrets cannot be kept out of a fixture")
    return secrets_in_env_text(read_text(path, MIB))


def secrets_in_env_text(text: str) -> list[str]:
    values = dotenv_values(stream=io.StringIO(text))
    return secrets_in({name: value for name, value in values.items() if value})
