"""Frameworks' messages and saved states as values that have a JSON form."""

from collections.abc import Iterable, Mapping
from typing import Any


def framework_data(given: Any) -> Any:
    if hasattr(given, "to_json") and hasattr(given, "approve"):  # the OpenAI Agents SDK's RunState
        # The context is the application's own, and may hold keys.
        return given.to_json(context_serializer=lambda context: {})
    if hasattr(given, "next") and hasattr(given, "tasks"):  # LangGraph's StateSnapshot
        tasks = [{"interrupts": task.interrupts, "state": task.state is not None} for task in given.tasks]
        return {"values": given.values, "next": given.next, "tasks": tasks}
    if hasattr(given, "interrupts") and hasattr(given, "value"):  # LangGraph's GraphOutput
        return {**dict(given.value), "__interrupt__": given.interrupts}
    if isinstance(given, Mapping | str) or not isinstance(given, Iterable):
        return given
    return [_run_item(each) if hasattr(each, "raw_item") else each for each in given]


def _run_item(item: Any) -> dict[str, Any]:
    """An item of the OpenAI Agents SDK holds whole agents, of which only the names matter."""
    agents = {role: {"name": agent.name} for role in ("agent", "target_agent") if (agent := getattr(item, role, None))}
    return {"type": item.type, "raw_item": item.raw_item, "tool_origin": getattr(item, "tool_origin", None), **agents}
