"""The params and results of the core methods. Null in an optional member means absent."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from attestd.wire.limits import MAX_ASSERTION_ID_BYTES
from attestd.wire.rows import DriftReport, Row, Usage
from attestd.wire.trace import ABSENT, Trace

RequestId = str | int | float | None
Fraction = Annotated[float, Meta(ge=0, le=1)]


class InitializeParams(Struct, omit_defaults=True):
    protocol_version: int | None = None
    sdk_name: str | None = None
    sdk_version: str | None = None
    required_capabilities: list[str] | None = None
    preferred_encoding: str | None = None
    settings: dict[str, str] | None = None


class Implementation(Struct):
    name: str
    version: str


class InitializeResult(Struct):
    engine_version: str
    protocol_version: int
    capabilities: list[str]
    missing: list[str]
    compatible: bool
    encoding: str
    max_concurrent_requests: int
    max_trace_size_bytes: int
    max_steps_per_trace: int
    implementation: Implementation


class Assertion(Struct, omit_defaults=True, gc=False):
    assertion_id: str
    type: str
    spec: Raw = ABSENT
    scope_id: str | None = None
    request_id: str | None = None


class BatchBudget(Struct, omit_defaults=True, gc=False):
    max_judge_calls: int | None = None
    max_cost_usd: float | None = None


class BatchContext(Struct, omit_defaults=True, gc=False):
    test_id: str | None = None
    file: str | None = None
    line: int | None = None


class Charge(Struct, omit_defaults=True, gc=False):
    """What one batch of a test took. The client keeps it as it is."""

    usage: Usage | None = None
    # The agent's own cost, over the whole tree of this trace.
    trace_id: str = ""
    agent_usd: float = 0.0
    simulated: bool = False
    budget_exceeded: bool = False
    # A client writes this charge itself, for a batch that got no answer and so may have spent all that was left.
    lost: bool = False
    # It also writes one for a watch, with what the live calls have reserved or cost. That replaces the trace's figure.
    watched: bool = False


class ReplayUse(Struct, omit_defaults=True, gc=False):
    """What became of the model calls of one replay or recording."""

    fixture: str
    mode: Literal["strict", "auto"]
    replayed: int
    live: int
    misses: int
    live_cost_usd: float
    unpriced_live_calls: int
    # The first one's message.
    miss: str | None = None


class Spending(Struct, omit_defaults=True, gc=False):
    """A test's budgets, which all hold, and the charges of its earlier batches. The first budget ends its trials."""

    budgets: list[BatchBudget] = []
    charges: list[Charge] = []


class BatchParams(Struct, omit_defaults=True, gc=False):
    trace: Trace
    assertions: list[Assertion] | None = None
    budget: BatchBudget | None = None
    context: BatchContext | None = None
    test: Spending | None = None
    # A fixture's, to be used in place of models. With `answers_only`, no model is asked for those that it lacks.
    answers: dict[str, Any] | None = None
    answers_only: bool = False


class BatchRequest(Struct, gc=False):
    jsonrpc: Literal["2.0"]
    method: Literal["evaluate_batch"]
    params: BatchParams
    id: RequestId | UnsetType = UNSET


class BatchResult(Struct, omit_defaults=True, gc=False):
    results: Sequence[Row]
    total_cost: float
    total_duration_ms: int
    simulated: bool
    usage: Usage
    budget_exceeded: bool = False
    # Only for a batch of a `test`. Once its first budget has no dollars left, no further trial may start.
    charge: Charge | None = None
    budget_spent: bool = False
    # Only for a batch with `answers`: the new ones, and how many checks went without under `answers_only`.
    answers: dict[str, Any] | None = None
    unanswered: int = 0


class PluginVerdict(Struct, gc=False):
    status: Literal["pass", "soft_fail", "hard_fail"]
    score: Fraction
    explanation: str | None = None


class PluginSubmission(Struct, gc=False):
    trace_id: str
    plugin_name: str
    assertion_id: str
    result: PluginVerdict


class Accepted(Struct):
    accepted: bool


class DriftParams(Struct, omit_defaults=True):
    assertion_id: Annotated[str, Meta(max_length=MAX_ASSERTION_ID_BYTES)]
    static_threshold: Fraction | None = None


class DriftResult(Struct):
    report: DriftReport
    static_threshold: float


class TreeParams(Struct):
    trace: Trace


class TreeResult(Struct, omit_defaults=True):
    valid: bool
    depth: int
    agent_ids: list[str]
    agent_count: int
    aggregate_tokens: int | float
    aggregate_cost_usd: float
    aggregate_latency_ms: int | float
    errors: list[str] = []


class ShutdownResult(Struct):
    sessions_completed: int
    assertions_evaluated: int
