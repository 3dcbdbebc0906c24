/** The wire's types. Wire objects keep their snake_case keys. */
import type * as Wire from "./wire.generated.js";

export type {
  BatchBudget,
  BatchContext,
  BiasProbe,
  ConversationTurn as ConversationMessage,
  DriftReport,
  FaultConfig as SimulateFaultConfig,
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

export interface SimulatePersona extends Required<Omit<Wire.Persona, "max_tokens">>, Pick<Wire.Persona, "max_tokens"> {}
export type Persona = Readonly<SimulatePersona>;

export interface ErrorData {
  error_type: string;
  retryable: boolean;
  detail: string;
}

export type FailureClass = NonNullable<Wire.Row["failure_class"]>;
export const FailureClass = {
  BrokenCode: "broken_code",
  FlakyJudge: "flaky_judge",
  BadRubric: "bad_rubric",
  MissingTraceData: "missing_trace_data",
  StochasticVariance: "stochastic_variance",
  SpecError: "spec_error",
} as const satisfies Record<string, FailureClass>;
