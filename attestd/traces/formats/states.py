"""The states that frameworks save of a run."""

from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.states import is_graph_state, is_run_state, trace_from_state


def _read(state: Any, error_pattern: str | None) -> Run:
    return Run("", trace_from_state(state, None, error_pattern))


RUN_STATE = FileFormat("openai-agents", "a RunState of the OpenAI Agents SDK", is_run_state, _read)
"""The JSON of a `RunState` of the OpenAI Agents SDK.

Tested on real files from Python 0.30 and JavaScript 0.20.
"""
LANGGRAPH = FileFormat("langgraph", "a LangGraph state", is_graph_state, _read)
"""A LangGraph snapshot's `values`, `next` and `tasks`, or the result of a paused graph.

Tested on real files from Python 1.3 and JavaScript 1.7.
"""
