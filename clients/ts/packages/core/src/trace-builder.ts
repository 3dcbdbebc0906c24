import { randomId } from "./ids.js";
import { copyEvidence, isPlainObject } from "./json.js";
import { known } from "./options.js";
import type { JsonObject, Step, StepError, Trace, TraceMetadata } from "./proto.js";
import { mockedResult } from "./simulation/mock-tools.js";
import { type PlacedMessage, turnsOf } from "./turns.js";

export interface StepOptions {
  args?: unknown;
  result?: unknown;
  metadata?: object;
  startedAtMs?: number;
  endedAtMs?: number;
  agentId?: string;
  agentRole?: string;
  /** Marks the call as failed: a message, what was thrown, or `{type, message}`. */
  error?: unknown;
}

const METADATA_KEYS = {
  costUsd: "cost_usd",
  totalTokens: "total_tokens",
  latencyMs: "latency_ms",
  toolCallsRecorded: "tool_calls_recorded",
};

/** Records one run of an agent. Values are copied as they are added, so later changes do not rewrite the past. */
export class TraceBuilder {
  /** @internal Kept by `delegate`. */
  delegatesAtWork = 0;
  readonly #head: Omit<Trace, "output" | "steps">;
  readonly #steps: Step[] = [];
  readonly #messages: PlacedMessage[] = [];
  #output: JsonObject | undefined;

  constructor(agentId?: string) {
    this.#head = { trace_id: randomId("trc_", 12), ...(agentId !== undefined && { agent_id: agentId }) };
  }

  get hasOutput(): boolean {
    return this.#output !== undefined;
  }

  getTraceId(): string {
    return this.#head.trace_id;
  }

  setTraceId(traceId: string): this {
    this.#head.trace_id = traceId;
    return this;
  }

  setParentTraceId(parentTraceId: string): this {
    this.#head.parent_trace_id = parentTraceId;
    return this;
  }

  setInput(input: object): this {
    this.#head.input = copyEvidence(input, "trace.input") as JsonObject;
    return this;
  }

  setOutput(output: object): this {
    const copy = copyEvidence(output, "trace.output");
    if (!isPlainObject(copy)) throw new TypeError("trace.output must be an object, such as { message: text }");
    this.#output = copy;
    return this;
  }

  /** Merges with earlier calls. */
  setMetadata(metadata: TraceMetadata): this {
    for (const [misspelt, key] of Object.entries(METADATA_KEYS)) {
      if (misspelt in Object(metadata))
        throw new TypeError(`metadata keeps the wire's keys: write ${key}, not ${misspelt}`);
    }
    this.#head.metadata = { ...this.#head.metadata, ...copyEvidence(metadata, "trace.metadata") };
    return this;
  }

  addStep(step: Step): this {
    this.#steps.push(copyEvidence(step, `trace.steps[${this.#steps.length}]`));
    return this;
  }

  addLlmCall(name: string, options?: StepOptions): this {
    return this.addStep(stepOf("llm_call", name, options));
  }

  addToolCall(name: string, options?: StepOptions): this {
    const step = stepOf("tool_call", name, options);
    return this.addStep({ ...step, result: mockedResult(name, step.args ?? {}) ?? step.result });
  }

  addRetrieval(name: string, options?: StepOptions): this {
    return this.addStep(stepOf("retrieval", name, options));
  }

  /** Opens a new turn. */
  addUserMessage(text: string): this {
    return this.#addMessage("user", text);
  }

  /** Closes the open turn. */
  addAssistantMessage(text: string): this {
    return this.#addMessage("assistant", text);
  }

  build(): Trace {
    if (this.#output === undefined) throw new Error("Trace output is required. Call setOutput() before build().");
    const hasTurns = this.#messages.length > 0;
    return {
      schema_version: hasTurns || this.#steps.some((step) => step.error) ? 2 : 1,
      ...this.#head,
      // Their calls are missing, so "it never called X" must not pass.
      ...(this.delegatesAtWork > 0 && { metadata: { ...this.#head.metadata, tool_calls_recorded: false } }),
      steps: [...this.#steps],
      output: this.#output,
      ...(hasTurns && { turns: turnsOf(this.#messages, this.#steps.length) }),
    };
  }

  #addMessage(role: PlacedMessage["role"], text: string): this {
    if (typeof text !== "string") throw new TypeError(`the ${role} message must be a string`);
    this.#messages.push({ role, text, position: this.#steps.length });
    return this;
  }
}

function stepOf(type: Step["type"], name: string, options?: StepOptions): Step {
  const given = known(
    options,
    "args",
    "result",
    "metadata",
    "error",
    "startedAtMs",
    "endedAtMs",
    "agentId",
    "agentRole",
  );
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
  };
}

function stepError(error: unknown): StepError | undefined {
  if (error === undefined || error === null || error === false) return undefined;
  if (typeof error !== "object") return { type: "error", message: String(error) };
  const { type, name, message } = error as JsonObject;
  const text = (value: unknown) => (value === undefined || value === null ? undefined : String(value));
  return { type: text(type ?? name ?? "error"), message: text(message) };
}
