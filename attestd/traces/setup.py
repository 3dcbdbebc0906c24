"""What a request gives a model beside the messages: its tools and its instructions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Raw

from attestd.traces.messages.form import first, list_in, object_in
from attestd.traces.messages.unknown import snake_case
from attestd.wire.embedded import embedded_json
from attestd.wire.trace import ABSENT, OfferedTool, Trace
from attestd.wire.values import payload, raw, scalars

_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")


def note_setup(members: Mapping[str, Raw], trace: Trace) -> None:
    """Takes them from a record that keeps them beside its messages, as a request's body does."""
    if "tools" in members:
        declared = payload(members["tools"])
        if isinstance(declared, str) and (text := embedded_json(declared)):  # as ShareGPT keeps them
            declared = payload(text)
        with suppress(ValueError):  # a user's own member may have this name, and any shape
            trace.offered_tools = [*{tool.name: tool for tool in offered_in(declared)}.values()] or None
    for key in filter(members.__contains__, _INSTRUCTIONS):
        texts = [*scalars([payload(trace.instructions), payload(members[key])], keys=False)]
        trace.instructions = raw([text for text in texts if isinstance(text, str)])


def offered_in(declared: Any) -> Iterator[OfferedTool]:
    for tool in map(object_in, list_in(declared)):
        if isinstance(inner := first(tool, "function", "custom"), dict):
            tool = {"annotations": tool.get("annotations"), **inner}
        if isinstance(group := first(tool, "functionDeclarations", "function_declarations", "tools"), list):
            yield from offered_in(group)
        elif name := first(tool, "name", "server_label", "type"):
            schema = first(tool, "parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
            schema, hints = schema or tool.get("inputSchema"), tool.get("annotations")
            description = str(tool.get("description") or "") or None
            yield OfferedTool(
                str(name), description, raw(schema) if schema else ABSENT, raw(hints) if hints else ABSENT
            )
        else:  # Gemini's built-in tools, such as {"googleSearch": {}}
            yield from (OfferedTool(snake_case(name)) for name in tool)
