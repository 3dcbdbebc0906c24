"""Lists that OpenInference, and older GenAI instrumentation, spread over numbered attributes."""

from typing import Any

Members = dict[str, Any]


def flattened_messages(found: Members, *prefixes: str) -> list[Members] | None:
    """As chat messages. The last prefix in use is the older `gen_ai` one, which has no `message.` level."""
    items = next(filter(None, (_numbered(found, prefix, "message.") for prefix in prefixes)), [])
    return [_message(item) for item in items] or None


def flattened_documents(found: Members) -> list[Members] | None:
    return _numbered(found, "retrieval.documents.", "document.") or None


def _numbered(found: Members, prefix: str, level: str) -> list[Members]:
    """`prefix` + `3.` + `level` + `name` is the member `name` of item 3."""
    items: dict[int, Members] = {}
    for key, value in found.items():
        if key.startswith(prefix):
            number, _, name = key[len(prefix) :].partition(".")
            if number.isdecimal() and len(number) < 10:
                items.setdefault(int(number), {})[name.removeprefix(level)] = value
    return [items[number] for number in sorted(items)]


def _message(item: Members) -> Members:
    blocks = _numbered(item, "contents.", "message_content.")
    kind = "output_text" if item.get("role") == "assistant" else "text"  # a reply's pieces join without a break
    parts = [{"type": kind, "text": block.get("text")} for block in blocks if block.get("type", "text") == "text"]
    calls = [
        {
            "id": call.get("id"),
            "name": call.get("function.name", call.get("name")),
            "arguments": call.get("function.arguments", call.get("arguments")),
        }
        for call in _numbered(item, "tool_calls.", "tool_call.")
    ]
    if "function_call_name" in item:
        calls.append({"name": item["function_call_name"], "arguments": item.get("function_call_arguments_json")})
    role = item.get("role") or "assistant"
    role = "tool" if item.get("tool_call_id") else "assistant" if role == "model" else role
    content = item.get("content", parts or None)
    if content is None and not calls and not blocks and role != "tool":
        content = [{"type": "text"}]  # its words were hidden
    message = {"role": role, "content": content, "tool_calls": calls or None}
    message |= {name: item.get(name) for name in ("name", "tool_call_id")}
    return {name: value for name, value in message.items() if value is not None}
