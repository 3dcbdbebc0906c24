"""Which specs need the capability `conversation_checks`. Upstream's engine has our version and would misread them."""

from collections.abc import Mapping
from typing import Any

CONVERSATION_CAPABILITY = "conversation_checks"
# Any other `trace` check is ours, so a new one needs no entry here.
UPSTREAM_TRACE_CHECKS = (
    "contains_in_order",
    "exact_order",
    "loop_detection",
    "no_duplicates",
    "required_tools",
    "forbidden_tools",
    "trajectory",
    "tool_order",
    "cycle",
    "failure_streak",
    "tool_cardinality",
    "arg_predicate",
)
OUR_SPEC_MEMBERS = ("not", "validator", "if_present", "agent")


def conversation_feature(assertion_type: str, spec: Mapping[str, Any]) -> str | None:
    """The part of the spec that needs the capability, if any does."""
    if assertion_type == "trace" and spec.get("check") not in (None, *UPSTREAM_TRACE_CHECKS):
        return str(spec["check"])
    if spec.get("target") == "conversation":
        return 'target "conversation"'
    return next(filter(spec.get, OUR_SPEC_MEMBERS), None)
