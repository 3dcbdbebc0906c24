"""The `ai.*` attributes of Vercel's AI SDK, under the names that the GenAI conventions have for them."""

from attestd.traces.messages.form import first
from attestd.traces.otlp.attributes import Attributes, decoded

# The instrumentation scope of version 7, which follows the conventions.
LIBRARY = "gen_ai"
# By the last part of ai.operationId.
_OPERATIONS = {
    **dict.fromkeys(["generateText", "streamText", "generateObject", "streamObject"], "invoke_agent"),
    **dict.fromkeys(["doGenerate", "doStream"], "chat"),
    "doEmbed": "embeddings",
    "toolCall": "execute_tool",
}


def as_genai(found: Attributes) -> Attributes:
    operation = _OPERATIONS.get(str(found.get("ai.operationId")).rpartition(".")[2])
    if operation is None:
        return {}
    words, calls = first(found, "ai.response.text", "ai.response.object"), decoded(found.get("ai.response.toolCalls"))
    parts = [{"type": "text", "text": words}] if words is not None else []
    parts += (
        [{"type": "tool-call", **call} for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
    )
    if found.get("ai.response.finishReason") == "stop":
        # The provider ran these. Before version 7 no span has their results.
        hosted = _provider_tools(found)
        parts += [part | {"type": "tool-result"} for part in parts if part.get("toolName") in hosted]
    prompt = decoded(first(found, "ai.prompt.messages", "ai.prompt"))
    prompt = first(prompt, "messages", "prompt") if isinstance(prompt, dict) else prompt
    # Text that is left in `calls` was cut short, and the reader of messages reports that.
    reply = calls if isinstance(calls, str) else [{"role": "assistant", "content": parts}] if parts else None
    named = {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": found.get("ai.telemetry.functionId"),
        "gen_ai.request.model": found.get("ai.model.id"),
        "gen_ai.input.messages": prompt,
        "gen_ai.output.messages": reply,
        "gen_ai.usage.input_tokens": first(found, "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
        "gen_ai.usage.output_tokens": first(found, "ai.usage.outputTokens", "ai.usage.completionTokens"),
        "gen_ai.usage.cache_read.input_tokens": first(
            found, "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"
        ),
        "gen_ai.usage.cache_creation.input_tokens": found.get("ai.usage.inputTokenDetails.cacheWriteTokens"),
        "gen_ai.tool.name": found.get("ai.toolCall.name"),
        "gen_ai.tool.call.id": found.get("ai.toolCall.id"),
        "gen_ai.tool.call.arguments": first(found, "ai.toolCall.args", "ai.toolCall.input"),
        "gen_ai.tool.call.result": first(found, "ai.toolCall.result", "ai.toolCall.output"),
    }
    return {key: value for key, value in named.items() if value is not None}


def _provider_tools(found: Attributes) -> list[object]:
    offered = decoded(found.get("ai.prompt.tools"))
    tools = map(decoded, offered if isinstance(offered, list) else ())
    return [
        tool["name"] for tool in tools if isinstance(tool, dict) and tool.get("type") != "function" and "name" in tool
    ]
