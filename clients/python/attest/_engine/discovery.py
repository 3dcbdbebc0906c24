"""Finds the engine's binary. The first one found must be of exactly our version."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from attest.exceptions import EngineVersionMismatchError
from attestd import ENGINE_VERSION
from attestd.wire.display import clip, printable
from attestd.wire.variables import is_on

_BINARY = "attest-engine.exe" if sys.platform == "win32" else "attest-engine"
_VERSION_TIMEOUT_S = 10


def resolve_engine(explicit_path: str | None = None, *, allow_download: bool = True) -> str:
    """Tries the explicit path, ATTEST_ENGINE_PATH, PATH, this Python's scripts, ~/.attest/bin, then a download."""
    path, source = next(_candidates(explicit_path, allow_download))
    engine = str(path.absolute())
    if (found := _version_of(engine)) != ENGINE_VERSION:
        raise EngineVersionMismatchError(engine, source, found, ENGINE_VERSION)
    return engine


def _candidates(explicit_path: str | None, allow_download: bool) -> Iterator[tuple[Path, str]]:
    named = {"the explicit path": explicit_path, "ATTEST_ENGINE_PATH": os.environ.get("ATTEST_ENGINE_PATH")}
    for source, name in named.items():
        if name:
            path = Path(name).expanduser()
            if not path.is_file():
                raise FileNotFoundError(f"no engine at {path} (from {source})")
            yield path, source
    cached = Path(os.path.expanduser("~"), ".attest", "bin", ENGINE_VERSION, _BINARY)
    places = [(folder, "PATH") for folder in os.environ.get("PATH", "").split(os.pathsep) if folder]
    places += [(sysconfig.get_path("scripts"), "this Python environment"), (str(cached.parent), "the download cache")]
    for folder, source in places:
        if shutil.which(str(path := Path(folder, _BINARY).absolute())):
            yield path, source
    nowhere = f"no {_BINARY} on PATH, beside {sys.executable} or in {cached.parent}"
    advice = "install attestd, or build the engine and set ATTEST_ENGINE_PATH"
    if not allow_download or is_on(os.environ.get("ATTEST_ENGINE_NO_DOWNLOAD")):
        raise FileNotFoundError(f"{nowhere}, and downloading is off (ATTEST_ENGINE_NO_DOWNLOAD); {advice}")
    from attest._engine import download

    if not download.CHECKSUMS.is_file():
        raise FileNotFoundError(f"{nowhere}, and a source install has no checksums to verify a download; {advice}")
    download.install_engine(cached)
    yield cached, "the download"


def _version_of(engine: str) -> str:
    try:
        answer = subprocess.run(
            [engine, "version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_VERSION_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"unknown (no answer in {_VERSION_TIMEOUT_S} s)"
    except OSError as error:
        return f"unknown (it cannot be run: {error.strerror})"
    if answer.returncode != 0:
        return f"unknown (exit code {answer.returncode}: {printable(clip(answer.stderr.strip()))})"
    return printable(clip(answer.stdout.strip().removeprefix("attest-engine "))) or "unknown"
