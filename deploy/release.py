#!/usr/bin/env python3
"""Builds this platform's self-contained engine, and keeps the table of checksums that the clients trust."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[1]
TABLE = "engine-checksums.json"
# Where the Python and TypeScript clients look for the table.
PACKAGE_FOLDERS = ("clients/python/attest", "clients/ts/packages/core")

_PACKAGER = "pyinstaller>=6.11,<7"
_PRINT_ASSET_NAME = (
    "from platform import machine, system\n"
    "from attest._engine.download import asset_name\n"
    "print(asset_name(system(), machine()))\n"
)
_ENTRY_POINT = """\
import sys
from attestd.cli.main import attestd
sys.exit(attestd())
"""
_SMOKE_TEST = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocol_version":1}}\n'


class Table(TypedDict):
    engine_version: str
    base_url: str
    sha256: dict[str, str]


class ReleaseError(Exception):
    """The message names the cause."""


def build(out: Path, base_url: str, extras: str) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # An environment of its own, so that nothing but the engine's dependencies can get into the file.
        python = work / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        _run(sys.executable, "-m", "venv", work / "venv")
        _run(python, "-m", "pip", "install", "--quiet", "--no-compile", f"{ROOT}{extras and f'[{extras}]'}", _PACKAGER)
        name = _run(python, "-c", _PRINT_ASSET_NAME, cwd=work)
        (work / "entry.py").write_text(_ENTRY_POINT, encoding="utf-8")
        _run(
            *(python, "-m", "PyInstaller", "--onefile", "--noupx", "--log-level=WARN", "--name", name),
            # Commands and methods are imported by name, and the store reads .sql files.
            *("--collect-submodules=attestd", "--collect-data=attestd", "--recursive-copy-metadata=attestd"),
            *("--collect-data=jsonrpcserver", "--collect-data=jsonschema_specifications"),
            # `mcp` is given the client's chain by name.
            *["--hidden-import=attest._statements", "--copy-metadata=mcp"] * ("mcp" in extras.split(",")),
            *("--distpath", out.resolve(), "entry.py"),
            cwd=work,
        )
    engine = out.resolve() / name
    hello = _run(engine, "--log-level=warn", stdin=_SMOKE_TEST)
    digest = hashlib.sha256(engine.read_bytes()).hexdigest()
    version = json.loads(hello)["result"]["engine_version"]
    return Table(engine_version=version, base_url=base_url, sha256={name: digest})


def merged(tables: dict[Path, Table]) -> Table:
    (first_path, first), *_ = tables.items()
    digests: dict[str, str] = {}
    for path, table in tables.items():
        if (table["engine_version"], table["base_url"]) != (first["engine_version"], first["base_url"]):
            raise ReleaseError(f"{path} and {first_path} differ in engine_version or base_url")
        for name, digest in table["sha256"].items():
            if digests.setdefault(name, digest) != digest:
                raise ReleaseError(f"{path} has another checksum for {name}; keep only one build of it")
    return Table(
        engine_version=first["engine_version"], base_url=first["base_url"], sha256=dict(sorted(digests.items()))
    )


def read_table(path: Path) -> Table:
    try:
        table = json.loads(path.read_bytes())
        if not table["sha256"] or not all(re.fullmatch("[0-9a-f]{64}", digest) for digest in table["sha256"].values()):
            raise ValueError("sha256 must map asset names to 64 lower-case hex digits")
        return Table(
            engine_version=table["engine_version"], base_url=https_url(table["base_url"]), sha256=table["sha256"]
        )
    except KeyError as error:
        raise ReleaseError(f"{path} is not a checksum table: it has no {error}") from None
    except (ValueError, TypeError, AttributeError, ReleaseError) as error:
        raise ReleaseError(f"{path} is not a checksum table: {error}") from None


def https_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "https" or not url.hostname or url.username or url.query or url.fragment:
        raise ReleaseError("the base URL must be https://HOST/PATH, with no user, query or fragment")
    return text.rstrip("/")


def _write_table(table: Table, folder: Path) -> None:
    (folder / TABLE).write_text(json.dumps(table, indent=2) + "\n", encoding="utf-8")
    print(f"{folder / TABLE}: {', '.join(table['sha256'])}")


def _run(*command: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    # With the builder's ATTEST_SOCKET, the smoke test would reach another engine.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("ATTEST_")}
    return subprocess.check_output(command, cwd=cwd, env=environ, input=stdin, text=True).strip()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    building = commands.add_parser("build", help="build this platform's engine, and a table with its checksum")
    building.add_argument("--base-url", required=True, help="the HTTPS folder that will hold the engines")
    building.add_argument("--extras", default="", metavar="A,B", help="extras to include, such as mcp,postgres,ui")
    merging = commands.add_parser("merge", help="join the tables of several platforms into one")
    merging.add_argument("tables", nargs="+", type=Path, metavar="TABLE")
    shipping = commands.add_parser("ship", help="put the table into both client packages, before they are packed")
    for command in (building, merging, shipping):
        command.add_argument("--out", type=Path, default=ROOT / "dist", help="the release's folder (default: dist)")
    return parser


def main() -> None:
    options = _parser().parse_args()
    out = options.out
    try:
        if options.command == "ship":
            table = read_table(out / TABLE)
            for folder in PACKAGE_FOLDERS:
                _write_table(table, ROOT / folder)
            return
        if options.command == "build":
            table = build(out, https_url(options.base_url), options.extras)
        else:
            # The engine that was built here keeps its entry.
            paths = [*out.glob(TABLE), *options.tables]
            table = merged({path: read_table(path) for path in paths})
        out.mkdir(parents=True, exist_ok=True)
        _write_table(table, out)
    except (ReleaseError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"release: {error}")


if __name__ == "__main__":
    main()
