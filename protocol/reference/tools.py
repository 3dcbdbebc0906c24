"""Each MCP tool, as it describes itself to a coding agent."""

from collections.abc import Iterator

from attestd.agent_tools.catalog import TOOLS
from protocol.reference.source import described, plain, table


def tools() -> Iterator[str]:
    rows = []
    for name, tool in TOOLS.items():
        arguments = ", ".join(f"`{argument}`" for argument in tool.arguments.model_fields)
        rows.append([f"`{name}`", plain(described(tool.function.__doc__, name)), arguments])
    yield table(["Tool", "What it does", "Arguments"], rows)
