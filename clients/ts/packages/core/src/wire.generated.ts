// Generated from protocol/schemas/messages.json by `npm run generate`. Do not edit.

export interface Messages {}
export interface InitializeParams {
  protocol_version?: number;
  sdk_name?: string;
  sdk_version?: string;
  required_capabilities?: string[];
  preferred_encoding?: string;
  settings?: {
    [k: string]: string;
  };
}
export interface InitializeResult {
  engine_version: string;
  protocol_version: number;
  capabilities: string[];
  missing: string[];
  compatible: boolean;
  encoding: string;
  max_concurrent_requests: number;
  max_trace_size_bytes: number;
  max_steps_per_trace: number;
  implementation: Implementation;
}
export interface Implementation {
  name: string;
  version: string;
}
export interface BatchParams {
  trace: Trace;
  assertions?: Assertion[];
  budget?: BatchBudget;
  context?: BatchContext;
  test?: Spending;
  answers?: {};
  answers_only?: boolean;
}
export interface Trace {
  trace_id?: string;
  output?: unknown;
  schema_version?: number;
  agent_id?: string;
  input?: unknown;
  steps?: Step[];
  metadata?: TraceMetadata;
  parent_trace_id?: string;
  conversation_id?: string;
  turns?: Turn[];
  handoffs?: Handoff[];
  offered_tools?: OfferedTool[];
  instructions?: unknown;
  unread_source?: unknown;
}
export interface Step {
  type: "agent_call" | "llm_call" | "retrieval" | "tool_call";
  name: string;
  args?: unknown;
  result?: unknown;
  metadata?: unknown;
  sub_trace?: Trace;
  started_at_ms?: number;
  ended_at_ms?: number;
  agent_id?: string;
  agent_role?: string;
  span_id?: string;
  parent_span_id?: string;
  tool_call_id?: string;
  retry_of?: number;
  error?: StepError;
  exchange?: unknown;
  reply_id?: string;
  succeeded?: boolean;
  asked_model?: boolean;
}
export interface StepError {
  type?: string;
  message?: string;
}
export interface TraceMetadata {
  total_tokens?: number;
  cost_usd?: number;
  latency_ms?: number;
  model?: string;
  timestamp?: string;
  aggregate_tokens?: number;
  aggregate_cost_usd?: number;
  aggregate_latency_ms?: number;
  agent_count?: number;
  tool_calls_recorded?: boolean;
  recording_gaps?: Gap[];
  counted_in_parent?: string[];
}
/**
 * A reason why a trace may lack calls.
 */
export interface Gap {
  cause: string;
  remedy: string;
  partial_message?: "assistant" | "user";
}
/**
 * A user message (`input`), the steps that followed it, then an assistant message (`output`).
 */
export interface Turn {
  index: number;
  step_indices?: number[];
  span_id?: string;
  input?: unknown;
  output?: unknown;
  opens_conversation?: boolean;
}
export interface Handoff {
  from_agent: string;
  to_agent: string;
  step_index: number;
}
/**
 * A tool that a model was told it could call.
 */
export interface OfferedTool {
  name: string;
  description?: string;
  parameters?: unknown;
  annotations?: unknown;
}
export interface Assertion {
  assertion_id: string;
  type: string;
  spec?: unknown;
  scope_id?: string;
  request_id?: string;
}
export interface BatchBudget {
  max_judge_calls?: number;
  max_cost_usd?: number;
}
export interface BatchContext {
  test_id?: string;
  file?: string;
  line?: number;
}
/**
 * A test's budgets, which all hold, and the charges of its earlier batches. The first budget ends its trials.
 */
export interface Spending {
  budgets?: BatchBudget[];
  charges?: Charge[];
}
/**
 * What one batch of a test took. The client keeps it as it is.
 */
export interface Charge {
  usage?: Usage;
  trace_id?: string;
  agent_usd?: number;
  simulated?: boolean;
  budget_exceeded?: boolean;
  lost?: boolean;
  watched?: boolean;
}
/**
 * Attest's own model calls. The agent's calls are not counted.
 */
export interface Usage {
  model_calls?: number;
  judge_calls?: number;
  input_tokens?: number;
  output_tokens?: number;
  cached_tokens?: number;
  cost_usd?: number;
  retry_cost_usd?: number;
  unpriced_calls?: number;
  budget_refused?: number;
}
export interface BatchResult {
  results: Row[];
  total_cost: number;
  total_duration_ms: number;
  simulated: boolean;
  usage: Usage;
  budget_exceeded?: boolean;
  charge?: Charge;
  budget_spent?: boolean;
  answers?: {};
  unanswered?: number;
}
export interface Row {
  assertion_id: string;
  status: "hard_fail" | "not_evaluated" | "pass" | "soft_fail";
  score: number;
  explanation: string;
  cost: number;
  duration_ms: number;
  type?: string;
  layer?: number;
  spec_hash?: string;
  scope_id?: string;
  request_id?: string;
  threshold_source?: "dynamic" | "dynamic_unavailable" | "static";
  trace_node_path?: string;
  expected?: string;
  actual?: string;
  suggested_action?: string;
  reason?:
    | "budget_exhausted"
    | "judge_abstained"
    | "judge_malformed"
    | "missing_evidence"
    | "provider_auth"
    | "provider_not_configured"
    | "provider_unavailable"
    | "replay_miss"
    | "short_circuited"
    | "simulation";
  failure_class?:
    "bad_rubric" | "broken_code" | "flaky_judge" | "missing_trace_data" | "spec_error" | "stochastic_variance";
  judge_metadata?: JudgeMetadata;
  drift?: DriftReport;
  threshold?: number;
  label?: string;
  vacuous?: boolean;
  other_paths?: string[];
  call_pairs?: CallPair[];
  agent?: AgentFacts;
  trial?: number;
  trace_id?: string;
  test_id?: string;
  file?: string;
  line?: number;
  record?: string;
  group?: string;
  record_hash?: string;
  input_hash?: string;
}
export interface JudgeMetadata {
  provider?: string;
  model?: string;
  rubric_name?: string;
  rubric_version?: string;
  prompt_hash?: string;
  sample_scores?: number[];
  score_mean?: number;
  score_stddev?: number;
  high_variance?: boolean;
  bias_probes?: BiasProbe[];
  calibration?: JudgeAgreement;
  criteria_hash?: string;
  reasoning_effort?: string;
  conditions?: string;
}
export interface BiasProbe {
  name: string;
  score: number;
  delta: number;
}
/**
 * How far the judge agrees with the stored labels, at the row's own threshold.
 */
export interface JudgeAgreement {
  label_count: number;
  agreement: number;
  cohen_kappa: number;
  roc_auc: number;
  fail_labels?: number;
}
export interface DriftReport {
  assertion_id: string;
  mean: number;
  stddev: number;
  count: number;
  latest_score: number;
  deviation: number;
  status: "drift_detected" | "ok";
}
/**
 * An expected call and the step that is nearest to it. A missing call has no path, and an extra one no tool.
 */
export interface CallPair {
  tool?: string;
  args?: string;
  path?: string;
  differences?: string;
}
/**
 * One run of the agent. A figure is absent unless all of it was recorded.
 */
export interface AgentFacts {
  cost_usd?: number;
  tokens?: number;
  latency_ms?: number;
  calls?: string[];
  more_calls?: boolean;
  trace_id?: string;
}
export interface PluginSubmission {
  trace_id: string;
  plugin_name: string;
  assertion_id: string;
  result: PluginVerdict;
}
export interface PluginVerdict {
  status: "hard_fail" | "pass" | "soft_fail";
  score: number;
  explanation?: string;
}
export interface Accepted {
  accepted: boolean;
}
export interface DriftParams {
  assertion_id: string;
  static_threshold?: number;
}
export interface DriftResult {
  report: DriftReport;
  static_threshold: number;
}
export interface TreeParams {
  trace: Trace;
}
export interface TreeResult {
  valid: boolean;
  depth: number;
  agent_ids: string[];
  agent_count: number;
  aggregate_tokens: number;
  aggregate_cost_usd: number;
  aggregate_latency_ms: number;
  errors?: string[];
}
export interface ShutdownResult {
  sessions_completed: number;
  assertions_evaluated: number;
}
export interface UserMessageParams {
  persona: Persona;
  conversation_history?: ConversationTurn[];
  fault_config?: FaultConfig;
}
export interface Persona {
  name?: string;
  system_prompt?: string;
  style?: string;
  temperature?: number;
  max_tokens?: number;
}
export interface ConversationTurn {
  role: string;
  content: string;
}
export interface FaultConfig {
  error_rate?: number;
  timeout_after_ms?: number;
  latency_jitter_ms?: number;
  content_corruption?: boolean;
}
export interface UserMessage {
  message: string;
}
/**
 * Exactly one of `otlp` (an export, or the text of a file of them), `messages`, `trace` and `source`.
 */
export interface ConvertParams {
  otlp?: unknown;
  messages?: unknown;
  trace?: Trace;
  source?: Trace;
  trace_id?: string;
  error_pattern?: string;
}
export interface ConvertResult {
  trace?: Trace;
  issues?: Issue[];
  coverage?: {
    [k: string]: number;
  };
  spans?: {}[];
}
export interface Issue {
  severity: "error" | "warning";
  code: string;
  message: string;
  span_id?: string;
}
export interface SelectParams {
  trace: Trace;
  target: string;
  agent?: string;
}
export interface Selected {
  values: {};
}
/**
 * `report` is report-v2 with some of the run's tests, rows and traces. No row comes later than its test.
 */
export interface RecordParams {
  report: unknown;
  part?: number;
  more?: boolean;
  also_used?: string[];
  run_id?: string;
  source?: string;
}
/**
 * `run_id` is None when no test used Attest. `added` is 0 then, and for a recording that was stored before.
 */
export interface Recorded {
  run_id: string;
  added: number;
}
export interface ExplainParams {
  rows: Row[];
  trace?: Trace;
  secrets?: string[];
}
export interface Explanation {
  text: string;
  skip_cause: string;
}
export interface TrialsParams {
  trials: Trial[];
  planned: number;
  min_pass_rate?: number;
  strict?: boolean;
  strict_name?: string;
}
export interface Trial {
  results: TrialResult[];
  error?: string;
  error_source?: string;
}
/**
 * One result in a trial, as the client's outcome table reads it.
 */
export interface TrialResult {
  outcome: "fail" | "pass" | "skip";
  reasons?: {
    [k: string]: number;
  };
  diagnostics?: string;
  strict?: boolean;
  skip_cause?: string;
}
export interface TrialsVerdict {
  outcome: "fail" | "pass" | "raise" | "skip";
  message: string;
  summary: string[];
}
export interface FaultRunsParams {
  runs: FaultRun[];
  places: number;
  is_required?: boolean;
  strict?: boolean;
  strict_name?: string;
}
export interface FaultRun {
  trial: Trial;
  fault?: string;
  has_struck?: boolean;
}
export interface CaseFile {
  name: string;
  data: string;
  id?: string;
  encoding?: string;
}
export interface Cases {
  cases: Case[];
}
export interface Case {
  id: string;
  values: {};
}
export interface CaseCounts {
  min_pass_rate?: number;
  passed?: number;
  failed?: number;
  skipped?: number;
  total?: number;
}
export interface CasesVerdict {
  outcome: "met" | "missed" | "not_evaluated" | "open";
  message: string;
}
export interface ApprovedParams {
  file: string;
  command: string;
  text?: string;
  approve?: unknown[];
  writes?: string[];
  secrets?: Secrets;
  world?: unknown;
  approve_worlds?: unknown[];
}
export interface Secrets {
  environ?: {
    [k: string]: string;
  };
  dotenv?: string;
}
export interface Approved {
  specs: ApprovedSpec[];
  text?: string;
}
export interface ApprovedSpec {
  type: string;
  spec: {};
}
/**
 * A test, or charges alone.
 */
export interface RunEntry {
  test?: RunnerTest;
  attempt?: Attempt;
  uses_attest?: boolean;
  charges?: Charge[];
  case?: RecordedCase;
}
export interface RunnerTest {
  test_id: string;
  name: string;
  file: string;
  line: number;
  outcome: "failed" | "passed" | "skipped";
  duration_ms?: number;
  message?: string;
}
/**
 * What a test evaluated in its last attempt.
 */
export interface Attempt {
  batches?: RecordedBatch[];
  trial_runs?: RecordedTrials[];
  diagnostics?: string[];
  replays?: ReplayUse[];
}
export interface RecordedBatch {
  rows: Row[];
  trace?: unknown;
  input_hash?: string;
  local_trace?: unknown;
}
export interface RecordedTrials {
  trials?: RecordedTrial[];
  summary?: string[];
}
export interface RecordedTrial {
  batches?: RecordedBatch[];
  error?: string;
}
/**
 * What became of the model calls of one replay or recording.
 */
export interface ReplayUse {
  fixture: string;
  mode: "auto" | "strict";
  replayed: number;
  live: number;
  misses: number;
  live_cost_usd: number;
  unpriced_live_calls: number;
  miss?: string;
}
export interface RecordedCase {
  set: string;
  id: string;
  min_pass_rate?: number;
  total?: number;
  tolerated?: boolean;
  message?: string;
}
/**
 * `data` is the next bytes of the run's lines, cut anywhere. Every part has the same `report` and `store`.
 */
export interface FinishParams {
  data: string;
  part?: number;
  more?: boolean;
  report?: boolean;
  store?: boolean;
  source?: string;
  timestamp?: string;
  simulated?: boolean;
  /**
   * @maxItems 100000
   */
  secrets?: string[];
  dotenv?: string;
}
export interface Finished {
  summary: Section[];
  recorded?: Recorded;
  not_stored?: string;
}
/**
 * The last one may have no title. No line holds anything that a terminal or a CI log would obey.
 */
export interface Section {
  title: string;
  lines: string[];
}
export interface ReportPart {
  data: string;
}
export interface WatchParams {
  trace_id: string;
  more?: boolean;
}
export interface StartParams {
  trace_id: string;
  mode?: "live" | "record" | "replay";
  name?: string;
  secrets?: Secrets;
  rerecord?: string;
  fixture?: string;
  allow_unused?: boolean;
  more?: boolean;
}
export interface Started {
  answers: {};
}
export interface ReplayCallParams {
  trace_id: string;
  url: string;
  method?: string;
  request?: string;
  started_ms?: number;
  headers?: {
    [k: string]: string;
  };
}
export interface ReplayedCall {
  status: number;
  headers: {
    [k: string]: string;
  };
  body: string;
  started_ms?: number;
  ended_ms?: number;
  miss?: string;
}
export interface AddCallsParams {
  trace_id: string;
  exchanges: Exchange[];
  headers?: {
    [k: string]: string;
  }[];
}
export interface Exchange {
  url: string;
  request?: unknown;
  response?: unknown;
  status?: number;
  method?: string;
  started_ms?: number;
  ended_ms?: number;
  content_type?: string;
  truncated?: boolean;
  cost_usd?: number;
}
export interface FinishWatchParams {
  trace_id: string;
  gaps?: Gap[];
  unfinished?: boolean;
  agent_id?: string;
  error_pattern?: string;
  answers?: {};
}
export interface FinishedWatch {
  trace?: Trace;
  problem?: string;
  replay?: ReplayUse;
  fixture?: string;
}
export interface ReserveParams {
  url: string;
  method?: string;
  request?: unknown;
  test?: Spending;
  seen?: Seen;
  prices?: never[];
}
/**
 * The largest counts among a run's earlier calls.
 */
export interface Seen {
  total_tokens?: number;
  output_tokens?: number;
}
export interface Reserved {
  reservation?: string;
  usd?: number;
  refusal?: CallRefusal;
}
export interface CallRefusal {
  message: string;
  run: boolean;
}
export interface SettleParams {
  reservation: string;
  exchange: Exchange;
}
export interface Settled {
  usd: number;
  seen: Seen;
}
