"""A spec as the line of a Python or TypeScript test that asks the same.

By default the line calls the run `run`, and a world's snapshot `snapshot`. A spec that no method of the chain says
whole is written with `assertion`, which takes any.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class _Method(NamedTuple):
    name: str
    # The spec's keys that are its positional arguments, and those that are options, as `key` or `key:option`.
    positional: str = ""
    options: str = ""
    # What it always puts in the spec, and so the spec must have.
    fixed: Mapping[str, Any] = {}
    # The options that most methods have. No effect has them.
    usual: str = "soft agent"
    # If it takes only a part of the target: a regex for the whole, with that part as its group.
    target: str = ""


class _Related(NamedTuple):
    resource: str
    field: str
    on: str


class _Call(NamedTuple):
    name: str
    positional: list[Any]
    options: dict[str, Any]


def _on_text(name: str, positional: str, options: str = "", usual: str = "soft agent") -> list[_Method]:
    """Its target is the message, unless an option names another."""
    return [
        _Method(name, positional, f"{options} if_present", {"target": "output.message"}, usual),
        _Method(name, positional, f"target {options} if_present", {}, usual),
    ]


_STEP = r"steps\[\?name=='([^']+)'\]"
_LIMITS = {"cost_under": "cost_usd", "latency_under": "latency_ms", "tokens_under": "total_tokens"}
# By type and check. The first that fits a spec is used.
_METHODS: dict[tuple[str, str], list[_Method]] = {
    ("trace", "required_tools"): [_Method("required_tools", "tools")],
    ("trace", "forbidden_tools"): [_Method("forbidden_tools", "tools")],
    ("trace", "contains_in_order"): [_Method("tools_called_in_order", "tools")],
    ("trace", "exact_order"): [_Method("tools_called_exactly", "tools")],
    ("trace", "tool_cardinality"): [_Method("tool_cardinality", "tool", "per min:at_least max:at_most")],
    ("trace", "tool_order"): [_Method("tool_called_before", "before after")],
    ("trace", "trajectory"): [
        _Method("trajectory", "tools", fixed={"mode": "strict"}),
        _Method("trajectory_partial_order", "order", "tools", {"mode": "partial_order"}),
        _Method("trajectory", "tools", "mode"),
    ],
    ("trace", "cycle"): [_Method("no_tool_cycles", "period", "min_repeats")],
    ("trace", "failure_streak"): [_Method("max_tool_failure_streak", "max")],
    ("trace", "arg_predicate"): [_Method("tool_arg_satisfies", "tool arg op value")],
    ("trace", "loop_detection"): [_Method("no_tool_loops", "tool max_repetitions")],
    ("trace", "no_duplicates"): [_Method("no_duplicate_tools", "", "tools")],
    ("trace", "called"): [
        _Method("tool_called", "tool args", "args_match include_failed"),
        _Method("tool_called", "tool", "args_match include_failed"),
    ],
    ("trace", "calls_match"): [
        _Method("calls_match", "calls", "among args_match writes reads any_order ordered include_failed")
    ],
    ("trace", "confirmed"): [_Method("confirmed", "tools pattern")],
    ("trace", "precondition"): [_Method("precondition", "tool", "source require on")],
    ("trace", "grounded"): [_Method("grounded", "args", "tools case_sensitive")],
    ("trace", "messages"): [
        _Method("messages", f"role content.check content.{key}", "quantifier content.case_sensitive:case_sensitive")
        for key in ("value", "values")
    ],
    ("trace", "claims"): [_Method("claims", "pattern tool")],
    ("trace", "states"): [_Method("states", "value"), _Method("states", "", "tool arg result")],
    ("trace", "answer_grounded"): [_Method("answer_grounded", "", "allow")],
    **{
        ("trace_tree", check): [_Method(check, positional, usual="soft")]
        for check, positional in {
            "agent_called": "agent_id",
            "delegation_depth": "max_depth",
            "cross_agent_data_flow": "from_agent to_agent field",
            "follows_transitions": "transitions",
            "all_tools_called": "tools",
            "agent_ordered_before": "agent_a agent_b",
            "agents_overlap": "agent_a agent_b",
            "ordered_agents": "groups",
        }.items()
    },
    **{
        ("trace_tree", check): [_Method(f"{check}_under", "value", "", {"operator": "lte"}, "soft")]
        for check in ("aggregate_cost", "aggregate_tokens", "aggregate_latency")
    },
    ("trace_tree", "agent_output_contains"): [
        _Method("agent_output_contains", "agent_id value", "case_sensitive", usual="soft")
    ],
    ("trace_tree", "agent_wall_time_under"): [_Method("agent_wall_time_under", "agent_id max_ms", usual="soft")],
    ("content", "contains"): _on_text("output_contains", "value", "case_sensitive"),
    ("content", "not_contains"): _on_text("output_not_contains", "value", "case_sensitive"),
    ("content", "regex_match"): _on_text("output_matches_regex", "value"),
    ("content", "keyword_all"): _on_text("output_has_all_keywords", "values", "case_sensitive"),
    ("content", "keyword_any"): _on_text("output_has_any_keyword", "values", "case_sensitive"),
    ("content", "forbidden"): _on_text("output_forbids", "values", "case_sensitive", "agent"),
    ("embedding", ""): _on_text("output_similar_to", "reference", "threshold model"),
    ("llm_judge", ""): [
        *_on_text("passes_judge", "criteria", "rubric threshold model repeat meta_eval bias_probes"),
        _Method("follows_policy", "policy", "model repeat", {"target": "conversation"}),
    ],
    ("schema", ""): [
        _Method("output_matches_schema", "schema", "", {"target": "output.structured"}, ""),
        _Method("output_field_matches_schema", "target schema", usual="", target=r"output\.(.+)"),
        _Method("tool_args_match_schema", "target schema", "if_present", usual="agent", target=rf"{_STEP}\.args"),
        _Method("tool_result_matches_schema", "target schema", "if_present", usual="agent", target=rf"{_STEP}\.result"),
    ],
    ("constraint", ""): [
        *(
            _Method(name, "value", "", {"field": f"metadata.{field}", "operator": "lte"}, "soft")
            for name, field in _LIMITS.items()
        ),
        _Method("tokens_between", "min max", "", {"field": "metadata.total_tokens", "operator": "between"}, "soft"),
        _Method("step_count", "operator value", "", {"field": "steps.length"}, "soft"),
        _Method("tool_call_count", "operator value", "", {"field": "steps[?type=='tool_call'].length"}),
        _Method("constraint", "field operator", "value min max"),
    ],
    ("effect", "changed"): [_Method("changed", "", "created updated deleted")],
    ("effect", "count"): [_Method("count", "resource", "equals at_least at_most where")],
    ("effect", "unique"): [_Method("unique", "resource", "fields:by where")],
    ("effect", "idempotent"): [
        _Method("idempotent", "resource", "where", {"field": "idempotency_key"}),
        _Method("idempotent", "resource", "field:key where"),
    ],
    ("effect", "sum"): [_Method("sum", "resource field", "at_most where")],
    ("effect", "matches"): [_Method("matches", "resource field related", "where")],
}
_IS_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch


class _Code(str):
    """Written as it is."""


def python_line(
    assertion_type: str, spec: Mapping[str, Any], start: str = "expect(run)", snapshot: str = "snapshot"
) -> str:
    """For example: expect(run).tool_cardinality("refund", at_most=1)."""
    name, positional, options = _call(assertion_type, spec, snapshot)
    arguments = [*map(_python, positional), *(f"{key}={_python(value)}" for key, value in options.items())]
    return f"{start}.{name}({', '.join(arguments)})"


def typescript_line(
    assertion_type: str, spec: Mapping[str, Any], start: str = "attestExpect(run)", snapshot: str = "snapshot"
) -> str:
    """For example: attestExpect(run).toolCardinality("refund", { atMost: 1 })."""
    name, positional, options = _call(assertion_type, spec, snapshot)
    if name == "tool_called" and len(positional) == 1 and options:
        positional = [*positional, _Code("undefined")]  # or the options would be read as the call's arguments
    last = [{_camel(key): value for key, value in options.items()}] if options else []
    return f"{start}.{_camel(name)}({', '.join(map(_typescript, [*positional, *last]))})"


def _call(assertion_type: str, spec: Mapping[str, Any], snapshot: str) -> _Call:
    is_effect = assertion_type == "effect"
    fields = {key: _argument(key, value) for key, value in spec.items() if not (is_effect and key == "world")}
    if isinstance(fields.get("content"), dict):
        fields |= {f"content.{key}": value for key, value in fields.pop("content").items()}
    for method in _METHODS.get((assertion_type, str(fields.pop("check", ""))), ()):
        positional = method.positional.split()
        keys = [*method.options.split(), *(() if is_effect else method.usual.split())]
        options = {key.partition(":")[0]: key.rpartition(":")[2] for key in keys}
        has_fixed = all(fields.get(key) == value for key, value in method.fixed.items())
        aimed = re.fullmatch(method.target or "(?s)(.*)", str(fields.get("target", "")))
        if has_fixed and aimed and {*positional} <= fields.keys() <= {*positional, *options, *method.fixed}:
            given = {option: fields[key] for key, option in options.items() if fields.get(key) is not None}
            arguments = [aimed[1] if key == "target" else fields[key] for key in positional]
            return _Call(f"world({snapshot})." * is_effect + method.name, arguments, given)
    return _Call("assertion", [assertion_type, {**spec, **({"world": _Code(snapshot)} if is_effect else {})}], {})


def _argument(key: str, value: Any) -> Any:
    if key == "at_most" and isinstance(value, dict):
        key, value = "related", value.get("related", value)
    is_related = key == "related" and isinstance(value, dict) and value.keys() == {*_Related._fields}
    return _Related(**value) if is_related else value


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def _python(value: Any) -> str:
    if isinstance(value, _Related):
        return f"related({_python(value.resource)}, {_python(value.field)}, on={_python(value.on)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(member)}" for key, member in value.items()) + "}"
    return repr(value) if value is None or isinstance(value, bool) else _literal(value, _python, "\\U{:08x}")


def _typescript(value: Any) -> str:
    if isinstance(value, _Related):
        return f"related({_typescript(value.resource)}, {_typescript(value.field)}, {_typescript({'on': value.on})})"
    if isinstance(value, dict):
        members = ", ".join(f"{_property(key)}: {_typescript(member)}" for key, member in value.items())
        return f"{{ {members} }}" if value else "{}"
    return (
        json.dumps(value) if value is None or isinstance(value, bool) else _literal(value, _typescript, "\\u{{{:x}}}")
    )


def _property(key: str) -> str:
    """Written plainly, __proto__ would set the object's prototype."""
    return '["__proto__"]' if key == "__proto__" else key if _IS_NAME(key) else _typescript(key)


def _literal(value: Any, written: Callable[[Any], str], escape: str) -> str:
    """What both languages write alike. What a terminal would not show is escaped, so that the line can be copied."""
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, str) and not isinstance(value, _Code):
        return "".join(
            it if it.isprintable() else escape.format(ord(it)) for it in json.dumps(value, ensure_ascii=False)
        )
    return str(value)
