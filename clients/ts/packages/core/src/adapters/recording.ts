/** Lays messages and steps out as a trace, and pairs each result with its call. */
import { randomId } from "../ids.js";
import type { JsonObject, Step, Trace, TraceMetadata } from "../proto.js";
import { type PlacedMessage, turnsOf } from "../turns.js";
import { type Call, isUsers, type Message, type Result, wordsOf } from "./messages.js";
import { asData, parsed, type Tokens } from "./values.js";

const MAX_ERROR_LENGTH = 512;

export class Recording {
  readonly #steps: Step[] = [];
  readonly #messages: PlacedMessage[] = [];
  /** The calls that have had no result, oldest first. */
  readonly waiting = new Set<Step>();
  #heardResults = false;
  #marksFailures: boolean;
  #lostACall = false;

  /** A result that matches `errorPattern` marks its call as failed. */
  constructor(private readonly errorPattern?: RegExp) {
    this.#marksFailures = errorPattern !== undefined;
  }

  /** No text stands for a message whose words were not recorded. */
  say(role: PlacedMessage["role"], text: string | undefined): void {
    this.#messages.push({ role, text: (text ?? null) as string, position: this.#steps.length });
  }

  add(step: Step): Step {
    this.#steps.push(step);
    return step;
  }

  call({ id, name, args }: Call, metadata?: JsonObject): Step {
    const step = this.add({ type: "tool_call", name, args, metadata, tool_call_id: id });
    this.waiting.add(step);
    return step;
  }

  /** Messages from before the model calls that are being recorded. */
  replay(history: readonly Message[]): void {
    const metadata = { from_history: true };
    for (const message of history) {
      if (wordsOf([message])) this.say("assistant", wordsOf([message]));
      for (const call of message.calls) this.call(call, metadata);
      for (const result of message.results) {
        if (this.answer(result)) continue;
        // A result proves its call, even one that was cut from the messages.
        if (result.name) this.#fill(this.call({ id: result.id, name: result.name }, metadata), result);
        else this.#lostACall = true;
      }
      if (isUsers(message)) this.say("user", message.text);
    }
  }

  /** Gives the result to the call that waits for it, if there is one. */
  answer(result: Result): boolean {
    for (const step of this.waiting) {
      const byId = result.id !== undefined && step.tool_call_id !== undefined;
      if (byId ? result.id !== step.tool_call_id : (result.name ?? step.name) !== step.name) continue;
      this.#fill(step, result);
      return true;
    }
    return false;
  }

  build(members: Pick<Trace, "agent_id" | "conversation_id" | "input" | "output">, metadata: TraceMetadata): Trace {
    // Half a conversation would mislead the checks, so without the user's side there are no turns.
    const heardUser = this.#messages.some(({ role }) => role === "user");
    return asData({
      trace_id: randomId("trc_", 12),
      // Version 2 promises that failures are marked, which a result in a prompt may not be.
      schema_version: this.#marksFailures || !this.#heardResults ? 2 : 1,
      ...members,
      steps: this.#steps,
      metadata: { ...metadata, ...(this.#lostACall && { tool_calls_recorded: false }) },
      turns: heardUser ? turnsOf(this.#messages, this.#steps.length) : undefined,
    });
  }

  #fill(step: Step, { content, failed }: Result): void {
    this.waiting.delete(step);
    this.#heardResults = true;
    this.#marksFailures ||= failed !== undefined;
    step.result = parsed(content) ?? undefined;
    if (!failed && !this.errorPattern) return;
    const text = typeof content === "string" ? content : (JSON.stringify(content) ?? "");
    if (failed || text.search(this.errorPattern as RegExp) >= 0) step.error = failure("tool_error", text);
  }
}

export function failure(type: string, message: string): Step["error"] {
  return { type, message: message.slice(0, MAX_ERROR_LENGTH) };
}

export function modelResult(completion: string | undefined, refusal: string | undefined, tokens: Tokens): JsonObject {
  return { completion, refusal, tokens: tokens.total, input_tokens: tokens.input, output_tokens: tokens.output };
}
