"""The spans of one trace as an Attest trace, with what is wrong with them and what they leave out."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from attestd.traces.activity import Activity, Spend, nearest, unread
from attestd.traces.assembly import Tree, assemble
from attestd.traces.messages import Message
from attestd.traces.otlp.conventions import activity_of, drop_output_tool, names_an_agent
from attestd.traces.otlp.functions import is_traced, mark_agents
from attestd.traces.otlp.model_spans import THREAD
from attestd.traces.otlp.spans import Span
from attestd.wire.display import clip, counted, listing
from attestd.wire.errors import InvalidTrace
from attestd.wire.limits import MAX_TRACE_BYTES
from attestd.wire.trace import ABSENT, Gap, Trace, mark_incomplete, walk
from attestd.wire.trace_rules import validate_trace

_WARNINGS = (
    "outside_parent",
    "end_before_start",
    "multiple_roots",
    "no_genai_spans",
    "dropped_attributes",
    "unknown_operation",
)
# With these, there is no telling what the trace is.
_FATAL = ("multiple_traces", "parent_cycle", "conversion_failed")
_GAPS = ("tokens", "cost", "content", "model", "tool_call_id", "tool_content")


class Issue(Struct, omit_defaults=True):
    severity: Literal["error", "warning"]
    code: str
    message: str
    span_id: str | None = None


class Conversion(Struct):
    spans: int
    trace: Trace | None = None
    issues: list[Issue] = []
    # How many spans lack each thing.
    coverage: dict[str, int] = {}

    @property
    def ok(self) -> bool:
        return not any(issue.severity == "error" for issue in self.issues)

    def note(self, code: str, message: str, span_id: str | None = None) -> None:
        self.issues.append(Issue("warning" if code in _WARNINGS else "error", code, clip(message), span_id))

    def sound_trace(self) -> Trace:
        """Raises ValueError if the spans gave no trace."""
        if self.trace is None:
            issue = next(issue for issue in self.issues if issue.code in _FATAL)
            raise ValueError(f"{issue.code}: {issue.message}")
        return self.trace

    def findings(self) -> dict[str, object]:
        """As `trace check --json` prints them."""
        about = {"ok": self.ok, "trace_id": self.trace and self.trace.trace_id, "spans": self.spans}
        return {**about, "issues": self.issues, "coverage": self.coverage, "steps": self.step_counts()}

    def step_counts(self) -> dict[str, int]:
        nodes = walk(self.trace) if self.trace else ()
        counts = Counter(step.type for node in nodes for step in node.trace.steps or ())
        return {kind: counts[kind] for kind in ("llm_call", "tool_call", "retrieval", "agent_call")}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Converting makes many objects and no garbage, so each pass of the collector only rereads them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@collector_paused()
def convert(spans: list[Span], error_pattern: str | None = None) -> Conversion:
    conversion = Conversion(len(spans))
    if len(traces := list(dict.fromkeys(span.trace_id for span in spans))) > 1:
        conversion.note("multiple_traces", several_traces(traces))
        return conversion
    try:
        by_id = _distinct(spans, conversion)
        activities = {span_id: _activity(span) for span_id, span in by_id.items()}
        roots = _link(by_id, activities, conversion)
        if not _cycles(roots, activities, conversion):
            _assemble(by_id, activities, roots, conversion, error_pattern)
    except ValueError as error:
        conversion.note("conversion_failed", str(error))
    return conversion


def several_traces(trace_ids: list[str]) -> str:
    hint = "run the agent inside one span, so that its calls share a trace"
    return f"the spans belong to {len(trace_ids)} traces ({listing(trace_ids, most=3)}); {hint}"


def _distinct(spans: list[Span], conversion: Conversion) -> dict[str, Span]:
    """In an order that does not depend on the export's."""
    if not spans:
        raise ValueError("the export holds no spans")
    by_id: dict[str, Span] = {}
    for span in sorted(spans, key=lambda span: (span.start_time_unix_nano, span.end_time_unix_nano, span.span_id)):
        first = by_id.setdefault(span.span_id, span)
        if first is not span:
            conversion.note("duplicate_span_id", f"span {span.span_id} is there more than once", span.span_id)
            if first != span:  # an exporter's retry repeats a span exactly
                raise ValueError(f"two different spans have the id {span.span_id}")
    return by_id


def _activity(span: Span) -> Activity:
    try:
        return activity_of(span)
    except ValueError as error:
        raise ValueError(f"span {span.span_id}: {error}") from None


def _link(by_id: dict[str, Span], activities: dict[str, Activity], conversion: Conversion) -> list[Activity]:
    roots = []
    for span_id, span in by_id.items():
        start, end = span.start_time_unix_nano, span.end_time_unix_nano
        if 0 < end < start:
            conversion.note("end_before_start", f"span {span_id} ends before it starts", span_id)
        if span.dropped_attributes_count:
            advice = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
            message = f"span {span_id} lost {counted(span.dropped_attributes_count, 'attribute')}; {advice}"
            conversion.note("dropped_attributes", message, span_id)
        if parent := by_id.get(span.parent_span_id or ""):
            activities[parent.span_id].children.append(activities[span_id])
            if 0 < start < parent.start_time_unix_nano or end > parent.end_time_unix_nano > 0:
                conversion.note("outside_parent", f"span {span_id} runs outside its parent's time", span_id)
            continue
        roots.append(activities[span_id])
        if _is_orphan(span, by_id):
            conversion.note("orphan_span", f"the parent {span.parent_span_id} of span {span_id} is missing", span_id)
    if len(roots) > 1:
        conversion.note("multiple_roots", f"{len(roots)} spans have no parent here", roots[1].span_id)
    return roots


def _is_orphan(span: Span, by_id: dict[str, Span]) -> bool:
    return span.parent_span_id is not None and span.parent_span_id not in by_id and not span.parent_is_remote


def _cycles(roots: list[Activity], activities: dict[str, Activity], conversion: Conversion) -> bool:
    reached = list(roots)
    for activity in reached:
        reached += activity.children
    for span_id in sorted(activities.keys() - {activity.span_id for activity in reached})[:1]:
        seen = set()
        while span_id not in seen:
            seen.add(span_id)
            span_id = activities[span_id].parent_span_id or ""
        conversion.note("parent_cycle", f"span {span_id} is its own ancestor", span_id)
    return len(reached) < len(activities)


def _assemble(
    by_id: dict[str, Span],
    activities: dict[str, Activity],
    roots: list[Activity],
    conversion: Conversion,
    error_pattern: str | None,
) -> None:
    for span_id, activity in activities.items():
        if activity.kind == "agent":
            drop_output_tool(activity, by_id[span_id])
        elif activity.kind == "tool":
            mark_agents(activity)
        if activity.doubt:
            message = f"{activity.doubt.cause}, so it may be a call that the trace lacks"
            conversion.note("unknown_operation", message, span_id)
    if all(activity.kind == "chain" and not activity.doubt for activity in activities.values()):
        conversion.note("no_genai_spans", "no span has gen_ai.operation.name or openinference.span.kind")
    _note_server_history(list(activities.values()))
    for span_id, activity in activities.items():
        if activity.kind == "agent" and not names_an_agent(by_id[span_id]) and _only_groups_agents(activity):
            activity.kind = "chain"
    for root in roots if len(roots) > 1 else ():
        # Only a function around the whole trace can be taken to have the user's words.
        if root.kind == "chain" and is_traced(by_id[root.span_id or ""]):
            root.prompt = root.reply = None
    top = Activity("chain", "", children=roots)
    for parent in (top, *activities.values()):
        _join_handoffs(parent)
    tree = Tree(error_pattern)
    trace = conversion.trace = assemble(top.children, next(iter(by_id.values())).trace_id, tree)
    gaps = Counter(gap for activity in activities.values() for gap in _gaps(activity))
    conversion.coverage = {gap: gaps[gap] for gap in _GAPS}
    _note_unpaired(tree, conversion, trace.agent_id is not None or _has_tool_spans(activities))
    for span in by_id.values():
        if _is_orphan(span, by_id):
            _mark_partial(trace, span)
    _fit(trace)
    try:
        validate_trace(trace)
    except InvalidTrace as refusal:
        conversion.note("conversion_failed", f"the engine would refuse this trace: {refusal}")


def _note_server_history(activities: list[Activity]) -> None:
    known = {activity.response_id for activity in activities} | {None}
    # Anthropic's tool runner opens a thread of its own.
    runners = {activity.span_id for activity in activities if activity.name == "anthropic.messages.tool_runner"}
    for model in activities:
        if model.continues not in known and not (model.continues == THREAD and model.parent_span_id in runners):
            known.add(model.continues)
            cause = f"span {model.span_id} continues a conversation that the provider keeps"
            lost = unread(cause, "Send the whole history, or run all of the conversation inside one span.")
            model.prompt = [*lost, *(model.prompt or ())]


def _only_groups_agents(activity: Activity) -> bool:
    """As the Agents SDK's span for a whole workflow does. The first agent inside has the user's messages."""
    return not activity.prompt and {each.kind for each in nearest(activity)} == {"agent"}


def _join_handoffs(parent: Activity) -> None:
    """An agent that takes over has a span beside the one that handed off. It goes inside, as part of the same run."""
    # For each agent that was handed to and has not started yet, the first agent of that run.
    awaited: dict[str, Activity] = {}
    kept = []
    for child in parent.children:
        first = awaited.pop(child.name, child) if child.kind == "agent" else child
        if child.kind == "agent":
            awaited |= {each.name: first for each in nearest(child) if each.kind == "handoff"}
        if first is child:
            kept.append(child)
        else:
            child.kind, child.agent_id, child.prompt = "chain", child.name, None
            first.children.append(child)
            first.reply, first.structured, first.error = child.reply, child.structured, child.error
            first.ended_ms, first.spend = child.ended_ms, None
    parent.children = kept


def _has_tool_spans(activities: dict[str, Activity]) -> bool:
    return any(activity.kind == "tool" for activity in activities.values())


def _note_unpaired(tree: Tree, conversion: Conversion, tools_have_spans: bool) -> None:
    for model, step in tree.unrun:
        if tools_have_spans or not step.result:
            message = f"span {model.span_id} asked for {step.name}, and no tool span ran it"
            conversion.note("unpaired_tool_call", message, model.span_id)
    for tool in tree.unasked:
        message = f"span {tool.span_id} ran {tool.name}, which no model output asked for"
        conversion.note("unpaired_tool_result", message, tool.span_id)


def _mark_partial(trace: Trace, orphan: Span) -> None:
    """The missing parent may have been a call, or have had other children."""
    remedy = "Export every span of the trace, after its outermost one has ended."
    mark_incomplete(trace, Gap(f"the parent {orphan.parent_span_id} of span {orphan.span_id} is missing", remedy))
    assert trace.metadata is not None
    trace.metadata.total_tokens = trace.metadata.cost_usd = trace.metadata.latency_ms = None


def _fit(trace: Trace) -> None:
    """Each exchange repeats the conversation so far, which can outgrow a trace. No check reads them."""
    steps = [step for node in walk(trace) for step in node.trace.steps or ()]
    if sum(len(step.exchange) for step in steps) > MAX_TRACE_BYTES // 4:
        for step in steps:
            step.exchange = ABSENT


def _gaps(activity: Activity) -> Iterator[str]:
    spend = activity.spend or Spend()
    lacks = {}
    if activity.kind in ("model", "embedding"):
        lacks = {"tokens": spend.tokens is None, "cost": spend.cost_usd is None, "model": not activity.model}
        sides = (activity.prompt, activity.reply)
        lacks["content"] = activity.kind == "model" and not all(side and not any(map(_is_lost, side)) for side in sides)
    elif activity.kind == "tool":
        outcome = activity.result or activity.error
        lacks = {"tool_call_id": not activity.call_id, "tool_content": not (activity.args and outcome)}
    return (gap for gap, lacking in lacks.items() if lacking)


def _is_lost(message: Message) -> bool:
    return message.withheld or message.role == "unknown"
