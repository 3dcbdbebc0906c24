"""Enters the MCP server in the project's settings for Claude Code, Cursor and Codex, and keeps all else in them."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attestd.cli.command import CommandError
from attestd.cli.project_files import Plan
from attestd.extras import install_extra
from attestd.wire.repeats import RepeatedKey, refuse_repeated_keys

_NAME = "attest"


def python_command(folder: Path) -> list[str]:
    return ["uv", "run"] * (folder / "uv.lock").exists() + ["attest", "mcp"]


def node_command(folder: Path) -> list[str]:
    return [*(["pnpm", "exec"] if (folder / "pnpm-lock.yaml").exists() else ["npx", "--no"]), "attest", "mcp"]


def plan(folder: Path, command: Sequence[str], force: bool = False) -> Plan:
    entry = {"command": command[0], "args": [*command[1:]]}
    found = Plan(folder, "conflict")
    for name, merge, own in (
        (".mcp.json", _merged_json, entry),
        (".cursor/mcp.json", _merged_json, {"type": "stdio", **entry}),
        (".codex/config.toml", _merged_toml, entry),
    ):
        old = found.present(name) or b""
        try:
            text = old.decode("utf-8-sig")
            new = merge(text, own, force)
        except (ValueError, RepeatedKey, RecursionError) as error:
            raise CommandError(f"{folder / name}: cannot be read, so nothing was written: {error}") from None
        if new is None:
            found.outcome["conflict"].append(name)
        else:
            new_lines = re.sub(r"\r?\n", "\r\n", new) if "\r\n" in text else new
            found.add(name, old if new == text else new_lines.encode(errors="backslashreplace"))
    return found


def _starts_the_same(present: object, entry: Mapping[str, Any]) -> bool:
    """What the user has added to the entry, such as `env`, is no conflict."""
    return isinstance(present, Mapping) and all(present.get(key, []) == entry[key] for key in ("command", "args"))


def _merged_json(text: str, entry: dict[str, Any], force: bool) -> str | None:
    """None for a conflict."""
    document = json.loads(text) if text.strip() else {}
    refuse_repeated_keys(text.encode().strip() or b"{}")  # writing it again would lose one of them
    if not isinstance(document, dict) or not isinstance(servers := document.setdefault("mcpServers", {}), dict):
        raise ValueError("it and its mcpServers must be objects")
    if _starts_the_same(servers.get(_NAME), entry):
        return text
    if _NAME in servers and not force:
        return None
    servers[_NAME] = entry
    indent = re.search(r"^[ \t]+", text, re.MULTILINE)
    return json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"


def _merged_toml(text: str, entry: dict[str, Any], force: bool) -> str | None:
    try:
        import tomlkit
    except ImportError:
        raise CommandError(f"the MCP server is not installed: {install_extra('mcp')}") from None
    try:
        document = tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError as error:
        raise ValueError(error) from None
    before = document.unwrap()
    if not isinstance(servers := before.get("mcp_servers", {}), dict):
        raise ValueError("its mcp_servers must be a table")
    if _starts_the_same(servers.get(_NAME), entry):
        return text
    if _NAME not in servers:
        new = "\n".join(
            filter(None, [text and text.rstrip("\r\n") + "\n", tomlkit.dumps({"mcp_servers": {_NAME: entry}})])
        )
    elif force and re.search(rf"""^\s*\[\s*mcp_servers\s*\.\s*["']?{_NAME}["']?\s*\]""", text, re.MULTILINE):
        document["mcp_servers"][_NAME] = entry
        new = tomlkit.dumps(document)
    else:
        return None
    # An inline or dotted table may not take the entry, and nothing else may change.
    try:
        return new if tomllib.loads(new) == before | {"mcp_servers": servers | {_NAME: entry}} else None
    except tomllib.TOMLDecodeError:
        return None
