"""Downloads the engine, and trusts it only if it matches the checksum that shipped in this package."""

import hashlib
import os
import platform
from pathlib import Path
from typing import BinaryIO

import anyio
import httpx
import msgspec
from anyio.from_thread import start_blocking_portal

from attest.exceptions import EngineDownloadError
from attestd import ENGINE_VERSION
from attestd.files import FileProblem, read_text, replacing
from attestd.wire.limits import MIB

CHECKSUMS = Path(__file__).parents[1] / "engine-checksums.json"
MAX_REDIRECTS = 5
CONNECT_TIMEOUT_S = 10.0
TOTAL_TIMEOUT_S = 120.0
# Several times any real engine, so that a wrong server cannot fill the disk.
MAX_BYTES = 1024 * MIB

_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}


class _Table(msgspec.Struct):
    engine_version: str
    base_url: str
    sha256: dict[str, str]


def asset_name(system: str, machine: str) -> str:
    """The release asset for `platform.system()` and `platform.machine()`."""
    system, architecture = system.lower(), _ARCHITECTURES.get(machine.lower())
    if system not in ("darwin", "linux", "windows") or architecture is None:
        raise EngineDownloadError(f"no engine is released for {system} {machine}; build it and set ATTEST_ENGINE_PATH")
    return f"attest-engine-{system}-{architecture}{'.exe' if system == 'windows' else ''}"


def install_engine(target: Path) -> None:
    """`target` appears whole, verified and executable, or not at all."""
    asset = asset_name(platform.system(), platform.machine())
    try:
        table = _read_table(asset)
        # A loop of its own, since the caller may be inside one, lets one deadline cover every wait.
        with replacing(target) as file, start_blocking_portal() as portal:
            digest = portal.call(_fetch, f"{table.base_url.rstrip('/')}/{asset}", file)
            if digest != table.sha256[asset].lower():
                raise EngineDownloadError(f"{asset} has SHA-256 checksum {digest}, not {table.sha256[asset]}")
            os.chmod(file.name, 0o755)
    except FileProblem as problem:
        raise EngineDownloadError(str(problem)) from None


def _read_table(asset: str) -> _Table:
    try:
        table = msgspec.json.decode(read_text(CHECKSUMS), type=_Table)
    except msgspec.DecodeError as error:
        raise EngineDownloadError(f"{CHECKSUMS} is damaged: {error}") from None
    if table.engine_version != ENGINE_VERSION or asset not in table.sha256:
        raise EngineDownloadError(
            f"{CHECKSUMS} has no checksum for {asset} {ENGINE_VERSION}; build the engine and set ATTEST_ENGINE_PATH"
        )
    return table


async def _require_https(request: httpx.Request) -> None:
    if request.url.scheme != "https":
        raise EngineDownloadError(f"the engine is downloaded only over HTTPS, not {request.url.scheme or 'a path'}")


async def _fetch(url: str, file: BinaryIO) -> str:
    digest = hashlib.sha256()
    try:
        with anyio.fail_after(TOTAL_TIMEOUT_S):
            async with (
                httpx.AsyncClient(
                    follow_redirects=True,
                    max_redirects=MAX_REDIRECTS,
                    timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_S),
                    event_hooks={"request": [_require_https]},  # runs for every redirect too
                ) as client,
                client.stream("GET", url) as response,
            ):
                if response.status_code != httpx.codes.OK:
                    raise EngineDownloadError(f"cannot download {url}: HTTP {response.status_code}")
                async for chunk in response.aiter_bytes():
                    digest.update(chunk)
                    file.write(chunk)
                    if file.tell() > MAX_BYTES:
                        raise EngineDownloadError(f"cannot download {url}: it is over {MAX_BYTES} bytes")
    except TimeoutError:
        raise EngineDownloadError(f"cannot download {url}: not finished in {TOTAL_TIMEOUT_S:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EngineDownloadError(f"cannot download {url}: {str(error) or type(error).__name__}") from None
    return digest.hexdigest()
