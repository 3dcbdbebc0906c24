/** The wire's types and constants. Wire objects keep their snake_case keys. */
import type * as Wire from "./wire.generated.js";

export type {
  BatchBudget,
  BatchContext,
  BiasProbe,
  DriftReport,
  Handoff,
  InitializeResult,
  JudgeMetadata,
  StepError,
  TraceMetadata,
} from "./wire.generated.js";

export type JsonObject = Record<string, unknown>;

// The schemas allow any JSON in a payload. These say what a client puts there.
type Refined<Base, Members> = Omit<Base, keyof Members> & Members;

export interface Exchange {
  request: unknown;
  response: unknown;
}
export interface Step
  extends Refined<
    Wire.Step,
    { args?: JsonObject; result?: JsonObject; metadata?: JsonObject; sub_trace?: Trace; exchange?: Exchange }
  > {}
export interface Turn extends Refined<Wire.Turn, { input?: JsonObject; output?: JsonObject }> {}
export interface Trace
  extends Refined<
    Wire.Trace,
    { trace_id: string; input?: JsonObject; output: JsonObject; steps: Step[]; turns?: Turn[]; instructions?: string[] }
  > {}
export interface Assertion extends Refined<Wire.Assertion, { spec: JsonObject }> {}

export type Usage = Required<Wire.Usage>;
export type Status = Wire.Row["status"];
export type Reason = NonNullable<Wire.Row["reason"]>;
export interface AssertionResult extends Wire.Row {
  /** Counted from 1, and only under fixed-N trials. */
  trial?: number;
}
export interface EvaluateBatchResult extends Refined<Wire.BatchResult, { results: AssertionResult[]; usage: Usage }> {}

export interface SimulatePersona {
  name: string;
  system_prompt: string;
  style: string;
  temperature: number;
  max_tokens?: number;
}
export interface ConversationMessage {
  role: string;
  content: string;
}
export interface SimulateFaultConfig {
  error_rate?: number;
  latency_jitter_ms?: number;
  content_corruption?: boolean;
  timeout_after_ms?: number;
}
export interface ErrorData {
  error_type: string;
  retryable: boolean;
  detail: string;
}

export const STEP_LLM_CALL = "llm_call";
export const STEP_TOOL_CALL = "tool_call";
export const STEP_RETRIEVAL = "retrieval";
export const STEP_AGENT_CALL = "agent_call";

export const STATUS_PASS = "pass";
export const STATUS_SOFT_FAIL = "soft_fail";
export const STATUS_HARD_FAIL = "hard_fail";
export const STATUS_NOT_EVALUATED = "not_evaluated";

export const REASON_PROVIDER_UNAVAILABLE = "provider_unavailable";
export const REASON_PROVIDER_NOT_CONFIGURED = "provider_not_configured";
export const REASON_PROVIDER_AUTH = "provider_auth";
export const REASON_SIMULATION = "simulation";
export const REASON_MISSING_EVIDENCE = "missing_evidence";
export const REASON_SHORT_CIRCUITED = "short_circuited";
export const REASON_BUDGET_EXHAUSTED = "budget_exhausted";
export const REASON_JUDGE_ABSTAINED = "judge_abstained";
export const REASON_JUDGE_MALFORMED = "judge_malformed";
export const REASON_REPLAY_MISS = "replay_miss";

export const TYPE_SCHEMA = "schema";
export const TYPE_CONSTRAINT = "constraint";
export const TYPE_TRACE = "trace";
export const TYPE_TRACE_TREE = "trace_tree";
export const TYPE_EFFECT = "effect";
export const TYPE_CONTENT = "content";
export const TYPE_EMBEDDING = "embedding";
export const TYPE_LLM_JUDGE = "llm_judge";
export const TYPE_PLUGIN = "plugin";

export const FAILURE_CLASS_BROKEN_CODE = "broken_code";
export const FAILURE_CLASS_FLAKY_JUDGE = "flaky_judge";
export const FAILURE_CLASS_BAD_RUBRIC = "bad_rubric";
export const FAILURE_CLASS_MISSING_TRACE_DATA = "missing_trace_data";
export const FAILURE_CLASS_STOCHASTIC_VARIANCE = "stochastic_variance";
export const FAILURE_CLASS_SPEC_ERROR = "spec_error";

export type FailureClass = NonNullable<Wire.Row["failure_class"]>;
export const FailureClass = {
  BrokenCode: FAILURE_CLASS_BROKEN_CODE,
  FlakyJudge: FAILURE_CLASS_FLAKY_JUDGE,
  BadRubric: FAILURE_CLASS_BAD_RUBRIC,
  MissingTraceData: FAILURE_CLASS_MISSING_TRACE_DATA,
  StochasticVariance: FAILURE_CLASS_STOCHASTIC_VARIANCE,
  SpecError: FAILURE_CLASS_SPEC_ERROR,
} as const satisfies Record<string, FailureClass>;

export const ERR_INVALID_TRACE = 1001;
export const ERR_ASSERTION_ERROR = 1002;
export const ERR_PROVIDER_ERROR = 2001;
export const ERR_ENGINE_ERROR = 3001;
export const ERR_TIMEOUT = 3002;
export const ERR_SESSION_ERROR = 3003;
