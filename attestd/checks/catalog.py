"""Every assertion type, and the class that reads its spec. A module is imported when a spec first needs it."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name

from attestd.checks.base import Spec

# A type has one class, or one for each value of its spec's `check`.
SPECS: Mapping[str, str | Mapping[str, str]] = {
    "schema": "checks.schema:SchemaCheck",
    "constraint": "checks.constraint:Constraint",
    "trace": {
        "contains_in_order": "checks.steps:ContainsInOrder",
        "exact_order": "checks.steps:ExactOrder",
        "loop_detection": "checks.steps:LoopDetection",
        "no_duplicates": "checks.steps:NoDuplicates",
        "required_tools": "checks.steps:RequiredTools",
        "forbidden_tools": "checks.steps:ForbiddenTools",
        "trajectory": "checks.call_order:Trajectory",
        "tool_order": "checks.call_order:ToolOrder",
        "cycle": "checks.call_order:Cycle",
        "failure_streak": "checks.call_order:FailureStreak",
        "tool_cardinality": "checks.call_arguments:ToolCardinality",
        "arg_predicate": "checks.call_arguments:ArgPredicate",
        "called": "checks.called:Called",
        "calls_match": "checks.calls_match:CallsMatch",
        "matches_approved": "checks.approved:Unapproved",
        "precondition": "checks.precondition:Precondition",
        "grounded": "checks.grounded:Grounded",
        "confirmed": "checks.dialogue:Confirmed",
        "messages": "checks.dialogue:Messages",
        "claims": "checks.answer:Claims",
        "states": "checks.answer:States",
        "answer_grounded": "checks.answer:AnswerGrounded",
    },
    "trace_tree": {
        "agent_called": "checks.tree:AgentCalled",
        "delegation_depth": "checks.tree:DelegationDepth",
        "agent_output_contains": "checks.tree:AgentOutputContains",
        "cross_agent_data_flow": "checks.tree:CrossAgentDataFlow",
        "follows_transitions": "checks.tree:FollowsTransitions",
        "all_tools_called": "checks.tree:AllToolsCalled",
        "aggregate_cost": "checks.tree:AggregateCost",
        "aggregate_tokens": "checks.tree:AggregateTokens",
        "aggregate_latency": "checks.tree:AggregateLatency",
        "agent_ordered_before": "checks.timing:AgentOrderedBefore",
        "agents_overlap": "checks.timing:AgentsOverlap",
        "agent_wall_time_under": "checks.timing:AgentWallTimeUnder",
        "ordered_agents": "checks.timing:OrderedAgents",
    },
    "effect": {
        "count": "checks.effect:RecordCount",
        "unique": "checks.effect:Unique",
        "idempotent": "checks.effect:Idempotent",
        "sum": "checks.effect:Sum",
        "matches": "checks.effect:Matches",
        "changed": "checks.changes:Changed",
    },
    "content": {
        "contains": "checks.content:Contains",
        "not_contains": "checks.content:NotContains",
        "regex_match": "checks.content:RegexMatch",
        "keyword_all": "checks.content:KeywordAll",
        "keyword_any": "checks.content:KeywordAny",
        "forbidden": "checks.content:Forbidden",
    },
    "plugin": "checks.plugin:PluginSpec",
    "embedding": "scoring.specs:EmbeddingSpec",
    "llm_judge": "scoring.specs:JudgeSpec",
}


@cache
def spec_class(reference: str) -> type[Spec]:
    model: type[Spec] = resolve_name(f"attestd.{reference}")
    return model
