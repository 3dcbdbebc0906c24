import { randomId } from "./ids.js";
import { copyEvidence, isPlainObject } from "./json.js";
import { known } from "./options.js";
import type { JsonObject, Step, StepError, Trace, TraceMetadata, Turn } from "./proto.js";
import { mockedResult } from "./simulation/mock-tools.js";
import { tellWorlds } from "./world/running.js";

export interface StepOptions {
  args?: unknown;
  result?: unknown;
  metadata?: object;
  startedAtMs?: number;
  endedAtMs?: number;
  agentId?: string;
  agentRole?: string;
  /** Marks the call as failed: a message, what was thrown, or `{type, message}`. `false` says that it worked. */
  error?: unknown;
  /** Give parallel calls the same value, so that none counts as having seen another's result. */
  replyId?: string;
}

const FIGURES = ["total_tokens", "cost_usd", "latency_ms"] as const;
const TRACE_KEYS = [
  ...["schema_version", "trace_id", "parent_trace_id", "agent_id", "conversation_id"],
  ...["input", "output", "steps", "turns", "handoffs", "metadata", "source", "unread_source"],
];
const METADATA_KEYS = {
  costUsd: "cost_usd",
  totalTokens: "total_tokens",
  latencyMs: "latency_ms",
  toolCallsRecorded: "tool_calls_recorded",
};

/** Records one run of an agent. Values are copied as they are added, so later changes do not rewrite the past. */
export class TraceBuilder {
  protected readonly trace: Trace;
  #hasOutput = false;

  constructor(agentId?: string) {
    // Version 2 says that every failed call is marked.
    this.trace = { schema_version: 2, trace_id: randomId("trc_", 12), steps: [], output: {} };
    if (agentId !== undefined) this.trace.agent_id = agentId;
  }

  get hasOutput(): boolean {
    return this.#hasOutput;
  }

  getTraceId(): string {
    return this.trace.trace_id;
  }

  setTraceId(traceId: string): this {
    this.trace.trace_id = traceId;
    return this;
  }

  setParentTraceId(parentTraceId: string): this {
    this.trace.parent_trace_id = parentTraceId;
    return this;
  }

  setInput(input: object): this {
    this.trace.input = copyEvidence(input, "trace.input") as JsonObject;
    return this;
  }

  setOutput(output: object): this {
    const copy = copyEvidence(output, "trace.output");
    if (!isPlainObject(copy)) throw new TypeError("trace.output must be an object, such as { message: text }");
    this.trace.output = copy;
    this.#hasOutput = true;
    return this;
  }

  /**
   * Merges with earlier calls. The figures are this agent's own, without those of its sub-agents.
   * `tool_calls_recorded: false` says that calls may be missing, and `true` that an agent with no steps made none.
   */
  setMetadata(metadata: TraceMetadata): this {
    for (const [misspelt, key] of Object.entries(METADATA_KEYS)) {
      if (misspelt in Object(metadata))
        throw new TypeError(`metadata keeps the wire's keys: write ${key}, not ${misspelt}`);
    }
    const merged = { ...this.trace.metadata, ...copyEvidence(metadata, "trace.metadata") };
    for (const name of FIGURES)
      if (typeof metadata?.[name] === "number" && !Number.isFinite(metadata[name])) delete merged[name];
    this.trace.metadata = merged;
    return this;
  }

  /** Records a system prompt, whose amounts and ids `answerGrounded` then accepts. */
  addInstructions(text: string): this {
    this.trace.instructions = [...(this.trace.instructions ?? []), String(message("system", text).message)];
    return this;
  }

  addStep(step: Step): this {
    this.append(copyEvidence(step, `trace.steps[${this.trace.steps.length}]`));
    return this;
  }

  addLlmCall(name: string, options?: StepOptions): this {
    return this.addStep(stepOf("llm_call", name, options));
  }

  /** If a mock of this name is active, it is called with `args`, and an object that it returns is the result. */
  addToolCall(name: string, options?: StepOptions): this {
    const given = stepOf("tool_call", name, options);
    const index = this.trace.steps.length;
    const step = copyEvidence(given, `trace.steps[${index}]`);
    this.append(step);
    try {
      const mocked = mockedResult(name, given.args ?? {});
      if (mocked) step.result = copyEvidence(mocked, `trace.steps[${index}].result`);
    } catch (error) {
      delete step.result;
      step.error = stepError(error) ?? { type: "error" };
      throw error;
    }
    return this;
  }

  addRetrieval(name: string, options?: StepOptions): this {
    return this.addStep(stepOf("retrieval", name, options));
  }

  /** Opens a new turn. */
  addUserMessage(text: string): this {
    const input = message("user", text);
    this.#beginTurn().input = input;
    return this;
  }

  /** Closes the open turn, or makes one with no user message. */
  addAssistantMessage(text: string): this {
    const output = message("assistant", text);
    this.#openTurn().output = output;
    return this;
  }

  /** The trace so far. The builder can go on afterwards without changing it. */
  build(): Trace {
    if (!this.#hasOutput) throw new Error("Trace output is required. Call setOutput() before build().");
    tellWorlds("trace");
    return this.traceSoFar();
  }

  protected traceSoFar(): Trace {
    const turns = this.trace.turns?.map((turn) => ({ ...turn, step_indices: [...(turn.step_indices ?? [])] }));
    return { ...this.trace, steps: [...this.trace.steps], ...(turns && { turns }) };
  }

  protected append(step: Step): void {
    if (this.trace.turns) this.#openTurn().step_indices?.push(this.trace.steps.length);
    this.trace.steps.push(step);
  }

  /** Continues this run with another record of the same agent. */
  protected merge(given: Trace): void {
    const [own, other] = [this.trace, copyEvidence(given, "trace")];
    const offset = own.steps.length;
    if (own.metadata || other.metadata) own.metadata = mergedMetadata(own, other);
    const instructions = new Set([own.instructions ?? [], other.instructions ?? []].flat());
    // The engine decides whether a member that is not known here could hold a call.
    Object.assign(own, Object.fromEntries(Object.entries(other).filter(([key]) => !TRACE_KEYS.includes(key))));
    if (instructions.size > 0) own.instructions = [...instructions];
    if (other.conversation_id) own.conversation_id = other.conversation_id;
    // Before version 2, failures are not marked.
    if ((other.schema_version ?? 1) < 2 && other.steps.some(({ type }) => type === "tool_call")) own.schema_version = 1;
    for (const turn of other.turns ?? []) {
      const turns = this.#turns();
      turns.push({ ...turn, index: turns.length, step_indices: turn.step_indices?.map((index) => index + offset) });
    }
    for (const step of other.steps) {
      if (typeof step.retry_of === "number") step.retry_of += offset;
      step.reply_id &&= `merged-${offset}:${step.reply_id}`;
      if (step.sub_trace) step.sub_trace.parent_trace_id = own.trace_id;
      if (own.turns && !other.turns?.length) this.#openTurn().step_indices?.push(own.steps.length);
      own.steps.push(step);
    }
    if (other.handoffs)
      own.handoffs = other.handoffs.map((each) => ({ ...each, step_index: each.step_index + offset }));
  }

  #openTurn(): Turn {
    const last = this.#turns().at(-1);
    return last && !last.output ? last : this.#beginTurn();
  }

  #beginTurn(): Turn {
    const turn = { index: this.#turns().length, step_indices: [] };
    this.#turns().push(turn);
    return turn;
  }

  /** Steps that came before any message need a turn of their own, so that their order is known. */
  #turns(): Turn[] {
    const { steps } = this.trace;
    this.trace.turns ??= steps.length > 0 ? [{ index: 0, step_indices: [...steps.keys()] }] : [];
    return this.trace.turns;
  }
}

function message(role: string, text: string): JsonObject {
  if (typeof text !== "string") throw new TypeError(`the ${role} message must be a string`);
  return { message: text };
}

function mergedMetadata(own: Trace, other: Trace): TraceMetadata {
  const [mine, added] = [own.metadata, other.metadata ?? {}];
  // Without model calls of its own, a builder's figures are those of the other trace's calls.
  const [iCalled, otherCalled] = [own, other].map(({ steps }) => steps.some(({ type }) => type === "llm_call"));
  const merged = { ...mine, ...added };
  for (const name of FIGURES) {
    const [first, second] = [mine?.[name], added[name]];
    if (typeof first === "number") merged[name] = first + (second ?? 0);
    // A part of the sum would let a limit pass.
    if (iCalled && (typeof first !== "number" || (otherCalled && typeof second !== "number"))) delete merged[name];
  }
  if (mine?.tool_calls_recorded === false || added.recording_gaps?.length) merged.tool_calls_recorded = false;
  return merged;
}

function stepOf(type: Step["type"], name: string, options?: StepOptions): Step {
  const payloads = ["args", "result", "metadata", "error"] as const;
  const given = known(options, ...payloads, "startedAtMs", "endedAtMs", "agentId", "agentRole", "replyId");
  return {
    type,
    name,
    args: given.args as JsonObject | undefined,
    result: given.result as JsonObject | undefined,
    metadata: given.metadata as JsonObject | undefined,
    started_at_ms: given.startedAtMs,
    ended_at_ms: given.endedAtMs,
    agent_id: given.agentId,
    agent_role: given.agentRole,
    error: stepError(given.error),
    reply_id: given.replyId,
    succeeded: given.error === false || undefined,
  };
}

export function stepError(error: unknown): StepError | undefined {
  if (error === undefined || error === null || error === false) return undefined;
  if (typeof error !== "object") return { type: "error", message: String(error) };
  const { type, name, message } = error as JsonObject;
  const text = (value: unknown) => (value === undefined || value === null ? undefined : String(value));
  return { type: text(type ?? name ?? "error"), message: text(message) };
}
