"""The first checks of a fixture, drafted from its trace and its world, and whether those meet them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, Decimal
from itertools import islice, pairwise
from typing import Any, Literal

from attestd.checks.relations import related_resource
from attestd.traffic.fixture import Contract, ContractResult, Fixture, TraceCheck, Verification
from attestd.wire.errors import InvalidTrace
from attestd.wire.messages import Assertion
from attestd.wire.trace import Step, Trace, walk
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import exact, identity, is_number, payload, raw

Outcome = Literal["verified", "nothing_to_verify", "not_verified"]

MAX_RELATIONAL = 50
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def draft_and_verify(
    trace: Trace, expect_fail: bool, findings: TraceCheck, world: Any = None
) -> tuple[list[Contract], Verification]:
    """`findings` is what is known to be wrong with the trace's source. With `expect_fail`, a check has to fail."""
    from attestd import core  # it loads pydantic, which a replay does without

    errors, contracts, rows = list(findings.errors), [], {}
    try:
        validate_trace(trace)
        contracts = list(_drafts(trace, expect_fail))
        contracts += islice(relational_drafts(world["state"]), MAX_RELATIONAL) if world else ()
        specs = [each.spec | {"world": world} if each.type == "effect" else each.spec for each in contracts]
        suite = core.compile(
            [Assertion(each.id, each.type, raw(spec)) for each, spec in zip(contracts, specs, strict=True)]
        )
        rows = {row.assertion_id: row for row in core.evaluate(trace, suite)}
    except InvalidTrace as error:
        errors.append(str(error))
    if not any(step.type in ("llm_call", "tool_call") for step in _steps(trace)):
        errors.append("the trace has no model call and no tool call")
    results = [ContractResult(each.id, row.status, row.explanation) for each in contracts if (row := rows.get(each.id))]
    failures = [result.contract for result in results if result.status == "hard_fail"]
    holds = bool(failures) if expect_fail else bool(results) and all(result.status == "pass" for result in results)
    check = TraceCheck(not errors, errors, findings.warnings)
    return contracts, Verification(holds and not errors, expect_fail, check, results, failures if expect_fail else [])


def outcome_of(fixture: Fixture) -> Outcome:
    verification = fixture.verification
    if verification.verified:
        return "verified"
    is_healthy = verification.trace_check.ok and not verification.expect_fail
    return "nothing_to_verify" if is_healthy and not fixture.contracts else "not_verified"


def _steps(trace: Trace) -> Iterator[Step]:
    for step in trace.steps or ():
        yield step
        yield from _steps(step.sub_trace) if step.sub_trace else ()


def _drafts(trace: Trace, expect_fail: bool) -> Iterator[Contract]:
    calls: dict[str, list[Any]] = {}
    for step in _steps(trace):
        if step.type == "tool_call":
            calls.setdefault(step.name, []).append(payload(step.args))
    spec: dict[str, Any]
    if calls:
        spec = {"check": "trajectory", "mode": "superset", "tools": list(calls)}
        yield Contract("tools-called", "tools", f"calls {', '.join(calls)}", "trace", spec)
    for before, after in pairwise(calls):
        spec = {"check": "tool_order", "before": before, "after": after}
        yield Contract(f"order-{before}-before-{after}", "order", f"calls {before} before {after}", "trace", spec)
    for tool, arguments in calls.items():
        for name, observed in _most_calls_per_id(arguments).items():
            most = 1 if expect_fail else observed
            spec = {"check": "tool_cardinality", "tool": tool, "per": name, "max": most}
            description = f"calls {tool} at most {most}× for each {name}"
            yield Contract(f"cardinality-{tool}-per-{name}", "cardinality", description, "trace", spec)
    if isinstance(structured := payload(trace.output).get("structured"), dict) and structured:
        types = {name: {"type": _JSON_TYPES.get(type(value), "null")} for name, value in structured.items()}
        schema = {"type": "object", "required": sorted(types), "properties": types}
        spec = {"target": "output.structured", "schema": schema}
        yield Contract("output-schema", "output_schema", "the output keeps its keys and types", "schema", spec)
    if ceiling := _cost_ceiling(trace):
        spec = {"field": "metadata.cost_usd", "operator": "lte", "value": float(ceiling)}
        yield Contract("cost-ceiling", "cost", f"costs at most ${ceiling:.6f}", "constraint", spec)


def relational_drafts(state: Mapping[str, list[dict[str, Any]]]) -> Iterator[Contract]:
    """Effect checks between the resources that refer to each other. Their specs have no `world`."""
    common = {name: set.intersection(*map(set, records)) for name, records in state.items() if records}
    for name, key in sorted((name, key) for name, fields in common.items() for key in fields):
        if (target := related_resource(state, name, key)) is None:
            continue
        for field in sorted(common[name] & common[target] - {key}):
            values = [record[field] for record in (*state[name], *state[target])]
            related = {"related": {"resource": target, "field": field, "on": key}}
            if all(map(is_number, values)):
                spec: dict[str, Any] = {"check": "sum", "at_most": related}
                description = f"{name} {field} adds up to at most {target}.{field} for each {key}"
            elif field.endswith("_id") and all(isinstance(value, str) for value in values):
                spec = {"check": "matches", **related}
                description = f"{name} {field} matches {target}.{field} for each {key}"
            else:
                continue
            spec |= {"resource": name, "field": field}
            yield Contract(
                f"relational-{spec['check']}-{name}-{field}-per-{key}", "relational", description, "effect", spec
            )


def has_more_relations(fixture: Fixture) -> bool:
    """Whether its world gives more drafts than it holds."""
    if sum(contract.kind == "relational" for contract in fixture.contracts) < MAX_RELATIONAL:
        return False
    return any(islice(relational_drafts(fixture.world["state"]), MAX_RELATIONAL, None))


def _most_calls_per_id(calls: list[Any]) -> dict[str, int]:
    """For each id argument that every call has."""
    names = [name for name in calls[0] if name == "id" or name.endswith("_id")] if isinstance(calls[0], dict) else []
    return {
        name: max(Counter(identity(call[name]) for call in calls).values())
        for name in sorted(names)
        if all(isinstance(call, dict) and call.get(name) is not None for call in calls)
    }


def _cost_ceiling(trace: Trace) -> Decimal:
    """0 unless the whole cost is known."""
    total = Decimal(0)
    for node in walk(trace):
        cost = node.trace.metadata.cost_usd if node.trace.metadata else None
        if cost is None and any(step.type == "llm_call" for step in node.trace.steps or ()):
            return Decimal(0)
        total += exact(max(cost or 0, 0))
    return (total * 1_500_000).to_integral_value(ROUND_CEILING).scaleb(-6)
