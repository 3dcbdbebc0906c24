"""The protocol's data types and constants."""

from dataclasses import dataclass, field
from typing import Any

from attest._proto.record import Record
from attest._proto.traces import Exchange as Exchange
from attest._proto.traces import Handoff as Handoff
from attest._proto.traces import OfferedTool as OfferedTool
from attest._proto.traces import Step as Step
from attest._proto.traces import StepError as StepError
from attest._proto.traces import Trace as Trace
from attest._proto.traces import TraceMetadata as TraceMetadata
from attest._proto.traces import Turn as Turn
from attestd.wire import rows

STEP_LLM_CALL = "llm_call"
STEP_TOOL_CALL = "tool_call"
STEP_RETRIEVAL = "retrieval"
STEP_AGENT_CALL = "agent_call"

STATUS_PASS = "pass"
STATUS_SOFT_FAIL = "soft_fail"
STATUS_HARD_FAIL = "hard_fail"
STATUS_NOT_EVALUATED = "not_evaluated"

REASON_PROVIDER_UNAVAILABLE = "provider_unavailable"
REASON_PROVIDER_NOT_CONFIGURED = "provider_not_configured"
REASON_PROVIDER_AUTH = "provider_auth"
REASON_SIMULATION = "simulation"
REASON_MISSING_EVIDENCE = "missing_evidence"
REASON_SHORT_CIRCUITED = "short_circuited"
REASON_BUDGET_EXHAUSTED = "budget_exhausted"
REASON_JUDGE_ABSTAINED = "judge_abstained"
REASON_JUDGE_MALFORMED = "judge_malformed"
REASON_REPLAY_MISS = "replay_miss"

TYPE_SCHEMA = "schema"
TYPE_CONSTRAINT = "constraint"
TYPE_TRACE = "trace"
TYPE_TRACE_TREE = "trace_tree"
TYPE_EFFECT = "effect"
TYPE_CONTENT = "content"
TYPE_EMBEDDING = "embedding"
TYPE_LLM_JUDGE = "llm_judge"
TYPE_PLUGIN = "plugin"

FAILURE_CLASS_BROKEN_CODE = "broken_code"
FAILURE_CLASS_FLAKY_JUDGE = "flaky_judge"
FAILURE_CLASS_BAD_RUBRIC = "bad_rubric"
FAILURE_CLASS_MISSING_TRACE_DATA = "missing_trace_data"
FAILURE_CLASS_STOCHASTIC_VARIANCE = "stochastic_variance"
FAILURE_CLASS_SPEC_ERROR = "spec_error"

ERR_INVALID_TRACE = 1001
ERR_ASSERTION_ERROR = 1002
ERR_PROVIDER_ERROR = 2001
ERR_ENGINE_ERROR = 3001
ERR_TIMEOUT = 3002
ERR_SESSION_ERROR = 3003

_EVALUATED = frozenset({STATUS_PASS, STATUS_SOFT_FAIL, STATUS_HARD_FAIL})


@dataclass
class Assertion(Record):
    """One check. An empty `assertion_id` is filled in when it is evaluated."""

    assertion_id: str
    type: str
    spec: dict[str, Any]
    request_id: str | None = None
    scope_id: str | None = None


@dataclass
class BiasProbe(Record):
    name: str
    score: float
    delta: float


@dataclass
class JudgeAgreement(Record):
    label_count: int = 0
    agreement: float = 0.0
    cohen_kappa: float = 0.0
    roc_auc: float = 0.0
    fail_labels: int = 0


@dataclass
class JudgeMetadata(Record):
    provider: str | None = None
    model: str | None = None
    rubric_name: str | None = None
    rubric_version: str | None = None
    prompt_hash: str | None = None
    sample_scores: list[float] = field(default_factory=list)
    score_mean: float | None = None
    score_stddev: float | None = None
    high_variance: bool = False
    bias_probes: list[BiasProbe] = field(default_factory=list)
    calibration: JudgeAgreement | None = None
    criteria_hash: str | None = None
    reasoning_effort: str | None = None
    conditions: str | None = None

    _nested = ("bias_probes", "calibration")
    _optional_lists = ("sample_scores", "bias_probes")


@dataclass
class DriftReport(Record):
    assertion_id: str
    mean: float
    stddev: float
    count: int
    latest_score: float
    deviation: float
    status: str


@dataclass
class AssertionResult(Record):
    """The engine's answer to one assertion."""

    assertion_id: str
    status: str
    score: float
    explanation: str
    cost: float = 0.0
    duration_ms: int = 0
    request_id: str | None = None
    reason: str | None = None
    threshold_source: str | None = None
    layer: int = 0
    type: str | None = None
    trace_node_path: str | None = None
    expected: str | None = None
    actual: str | None = None
    suggested_action: str | None = None
    judge_metadata: JudgeMetadata | None = None
    failure_class: str | None = None
    trial: int | None = None
    scope_id: str | None = None
    spec_hash: str | None = None
    drift: DriftReport | None = None
    threshold: float | None = None
    label: str | None = None
    # True if it passed only because the run had nothing for the rule to judge.
    vacuous: bool | None = None
    # The offending steps after the one at `trace_node_path`.
    other_paths: list[str] | None = None
    # Of a failed `calls_match`: each expected call, and the step that is nearest to it.
    call_pairs: list[dict[str, str]] | None = None

    _nested = ("judge_metadata", "drift")

    def __post_init__(self) -> None:
        if self.status not in _EVALUATED:  # a status that we do not know is no verdict
            self.status = STATUS_NOT_EVALUATED


@dataclass
class Usage(Record):
    """Attest's own model calls. The agent's calls are not counted."""

    model_calls: int = 0
    judge_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float = 0.0
    retry_cost_usd: float = 0.0
    unpriced_calls: int = 0
    budget_refused: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def format(self) -> str:
        """One line for people."""
        from attestd.gate.summary import usage_line

        return usage_line(rows.Usage(**vars(self)))


@dataclass
class BatchBudget(Record):
    """What one batch may spend. None is unlimited, and 0 allows nothing."""

    max_judge_calls: int | None = None
    max_cost_usd: float | None = None


@dataclass
class BatchContext(Record):
    test_id: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass
class EvaluateBatchResult(Record):
    results: list[AssertionResult]
    usage: Usage = field(default_factory=Usage)
    total_cost: float = 0.0
    total_duration_ms: int = 0
    simulated: bool = False
    budget_exceeded: bool = False

    _nested = ("results", "usage")


@dataclass
class InitializeResult(Record):
    engine_version: str
    protocol_version: int
    capabilities: list[str]
    missing: list[str]
    compatible: bool
    encoding: str = "json"
    max_concurrent_requests: int = 1
    max_trace_size_bytes: int = 10_485_760
    max_steps_per_trace: int = 10_000


@dataclass
class SimulatePersona(Record):
    name: str
    system_prompt: str
    style: str
    temperature: float
    max_tokens: int | None = None


@dataclass
class ConversationMessage(Record):
    role: str
    content: str


@dataclass
class SimulateFaultConfig(Record):
    error_rate: float = 0.0
    latency_jitter_ms: int = 0
    content_corruption: bool = False
    timeout_after_ms: int = 0


@dataclass
class ErrorData(Record):
    error_type: str = ""
    retryable: bool = False
    detail: str = ""
