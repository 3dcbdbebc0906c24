"""Frameworks whose finished run has everything that a trace needs."""

from abc import ABC, abstractmethod
from typing import Any

from attest._messages import framework_data
from attest._proto.traces import Trace, client_trace, new_trace_id
from attest.adapters._values import as_data, field
from attest.adapters.base import BaseAdapter
from attestd.traces.finished import FinishedRun, Framework, trace_from_result


class _ResultAdapter(BaseAdapter, ABC):
    _framework: Framework

    def trace_from_result(
        self,
        result: Any,
        *,
        error_pattern: str | None = None,
        cost_usd: float | None = None,
        latency_ms: float | None = None,
    ) -> Trace:
        """A tool result that matches the regex `error_pattern` marks its call as failed.

        `cost_usd` replaces the cost at listed prices.
        """
        taken, output = self._take(result)
        run = FinishedRun(self._framework, as_data(taken), as_data(output), error_pattern, cost_usd, latency_ms)
        run.trace_id = new_trace_id()
        trace = client_trace(trace_from_result(run))
        trace.agent_id = self._agent_id or trace.agent_id
        return trace

    @abstractmethod
    def _take(self, result: Any) -> tuple[dict[str, Any], Any]:
        """The record of the run, and its final output."""

    def _require(self, is_finished: bool, result: Any) -> None:
        if not is_finished:
            problem = f"{type(self).__name__} needs the result of a finished run; await it, or collect its stream first"
            raise TypeError(f"{problem} (got a {type(result).__name__})")


class OpenAIAgentsAdapter(_ResultAdapter):
    """Takes what the OpenAI Agents SDK's `Runner` returns. `model` names the model that a `RunConfig` chose."""

    _framework = "openai-agents"

    def __init__(self, agent_id: str | None = None, *, model: str | None = None) -> None:
        super().__init__(agent_id)
        self._model = model

    def _take(self, result: Any) -> tuple[dict[str, Any], Any]:
        self._require(hasattr(result, "to_state") and getattr(result, "is_complete", True), result)
        agents = [item.agent for item in result.new_items]
        models = {agent.name: self._model or field(agent.model, "model") or agent.model for agent in agents}
        names = {agent: model for agent, model in models.items() if isinstance(model, str)}
        return {"state": framework_data(result.to_state()), "models": names}, result.final_output


class PydanticAIAdapter(_ResultAdapter):
    """Takes what a Pydantic AI agent's `run` or `run_sync` returns, or a stream that has ended."""

    _framework = "pydantic-ai"

    def _take(self, result: Any) -> tuple[dict[str, Any], Any]:
        self._require(hasattr(result, "new_messages") and getattr(result, "is_complete", True), result)
        messages, new = result.all_messages(), result.new_messages()
        usage = result.usage if hasattr(result.usage, "requests") else result.usage()  # a method in version 1
        output = getattr(result, "output", None)
        is_paused = type(output).__name__ == "DeferredToolRequests"
        taken = {"history": messages[: len(messages) - len(new)], "messages": new, "usage": usage}
        return taken, None if is_paused else output
