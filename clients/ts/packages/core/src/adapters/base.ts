import { copyEvidence } from "../json.js";
import { known } from "../options.js";
import type { JsonObject, Trace } from "../proto.js";
import { TraceBuilder } from "../trace-builder.js";
import { type Message, readMessages, wordsOf } from "./messages.js";
import { modelResult, Recording } from "./recording.js";
import { argumentsOf, type Loose, sumOf, type Tokens, tokensOf } from "./values.js";

export interface ResponseOptions {
  /** What was sent. It gives the conversation and its earlier tool calls. */
  inputMessages?: readonly unknown[] | string;
  /** The responses of a tool loop before this one, whose tokens are added. With too few, the total is unset. */
  earlierResponses?: readonly unknown[];
  /** A tool result that matches marks its call as failed. */
  errorPattern?: RegExp | string;
  costUsd?: number;
  latencyMs?: number;
  startedAtMs?: number;
  endedAtMs?: number;
  /** Gemini only. */
  model?: string;
  /** OpenAI only. */
  structuredOutput?: unknown;
}

/** It has `result` if the provider ran it. */
export interface ExtractedCall {
  id?: string;
  name: string;
  args?: unknown;
  result?: unknown;
  failed?: boolean;
}

const OPTIONS = [
  ...(["inputMessages", "earlierResponses", "errorPattern", "costUsd", "latencyMs"] as const),
  ...(["startedAtMs", "endedAtMs", "model", "structuredOutput"] as const),
];

export class BaseAdapter {
  constructor(protected readonly agentId?: string) {}

  protected createBuilder(): TraceBuilder {
    return new TraceBuilder(this.agentId);
  }

  protected nowMs(): number {
    return Date.now();
  }

  protected resolveTimestamps(startedAtMs?: number, endedAtMs?: number): [number, number] {
    const now = this.nowMs();
    return [startedAtMs ?? now, endedAtMs ?? now];
  }
}

/** Converts a finished response. It never calls a model, and never prices one. */
export abstract class BaseProviderAdapter<Response = unknown> extends BaseAdapter {
  traceFromResponse(response: Response, options: ResponseOptions = {}): Trace {
    const { inputMessages, earlierResponses = [], errorPattern, startedAtMs, endedAtMs } = known(options, ...OPTIONS);
    const sent = inputMessages === undefined ? undefined : copyEvidence([inputMessages].flat(), "inputMessages");
    const [reply, model] = [this.#reply(response), this.extractModel(response, options)];
    const [started_at_ms, ended_at_ms] = this.resolveTimestamps(startedAtMs, endedAtMs);
    const [input, output] = this.extractTokenSplit(response);
    const result = modelResult(reply.text, reply.refusal, { input, output, total: this.extractTotalTokens(response) });

    const recording = new Recording(errorPattern ? new RegExp(errorPattern) : undefined);
    const prompt = withoutReply(readMessages(this.history(response, sent ?? [])), reply);
    recording.replay(prompt);
    const args = model ? { model } : undefined;
    recording.add({ type: "llm_call", name: "completion", args, result, started_at_ms, ended_at_ms });
    if (reply.text) recording.say("assistant", reply.text);
    for (const call of reply.calls) recording.call(call);
    for (const each of reply.results) recording.answer(each);

    const members = { input: this.extractInput(sent), output: this.buildOutput(response, reply.text ?? "", options) };
    const counts = [...(earlierResponses as Response[]), response].map((each) => this.extractTotalTokens(each));
    const elapsed = startedAtMs === undefined || endedAtMs === undefined ? undefined : endedAtMs - startedAtMs;
    return recording.build(
      { agent_id: this.agentId, ...members },
      {
        total_tokens: counts.length > toolRounds(prompt) ? sumOf(counts) : undefined,
        cost_usd: options.costUsd,
        latency_ms: options.latencyMs ?? elapsed,
        model,
      },
    );
  }

  protected abstract extractCompletion(response: Response): string;
  protected abstract extractModel(response: Response, options: ResponseOptions): string | undefined;
  protected abstract extractTotalTokens(response: Response): number | undefined;
  protected abstract extractToolCalls(response: Response): ExtractedCall[];

  protected extractInput(inputMessages: unknown[] | undefined): JsonObject | undefined {
    return inputMessages && { messages: inputMessages };
  }

  protected buildOutput(_response: Response, completionText: string, _options: ResponseOptions): JsonObject {
    return { message: completionText };
  }

  protected extractTokenSplit(_response: Response): [number | undefined, number | undefined] {
    return [undefined, undefined];
  }

  protected extractRefusal(_response: Response): string | undefined {
    return undefined;
  }

  protected history(_response: Response, sent: unknown[]): unknown[] {
    return sent;
  }

  #reply(response: Response): Message {
    const calls = this.extractToolCalls(response);
    const ran = calls.filter((call) => "result" in call);
    return {
      role: "assistant",
      text: this.extractCompletion(response),
      refusal: this.extractRefusal(response),
      calls: calls.map(({ id, name, args }) => ({ id, name, args: argumentsOf(args) })),
      results: ran.map(({ id, name, result, failed }) => ({ id, name, content: result, failed })),
    };
  }
}

/** For a provider whose replies are in a format that `readMessages` knows. */
export abstract class ChatAdapter extends BaseProviderAdapter {
  /** The reply, as it would be sent back in a prompt. Undefined if this is no response of the provider's. */
  protected abstract messages(response: Loose): unknown[] | undefined;

  protected tokens(response: Loose): Tokens {
    return tokensOf(response.usage);
  }

  protected extractCompletion(response: unknown): string {
    return wordsOf(this.#read(response));
  }

  protected override extractRefusal(response: unknown): string | undefined {
    return this.#read(response).find((message) => message.refusal)?.refusal;
  }

  protected extractToolCalls(response: unknown): ExtractedCall[] {
    const messages = this.#read(response);
    const calls: ExtractedCall[] = messages.flatMap((message) => message.calls);
    for (const { id, content, failed = false } of messages.flatMap((message) => message.results)) {
      Object.assign(calls.find((call) => call.id === id && !("result" in call)) ?? {}, { result: content, failed });
    }
    return calls;
  }

  protected extractModel(response: Loose, _options: ResponseOptions): string | undefined {
    return response.model ?? undefined;
  }

  protected extractTotalTokens(response: unknown): number | undefined {
    return this.tokens(response).total;
  }

  protected override extractTokenSplit(response: unknown): [number | undefined, number | undefined] {
    const { input, output } = this.tokens(response);
    return [input, output];
  }

  #read(response: unknown): Message[] {
    const messages = response && this.messages(response);
    if (Array.isArray(messages)) return readMessages(messages);
    throw new TypeError(`${this.constructor.name} needs a finished response; await it, or collect its stream first`);
  }
}

/** How often the model was sent tool results since it last answered the user. Each took an earlier request. */
function toolRounds(prompt: Message[]): number {
  let rounds = 0;
  let last: "reply" | "results" | undefined;
  for (const { role, calls, results } of prompt) {
    if (role === "assistant" || calls.length > 0) last = "reply";
    else if (results.length > 0) {
      if (last !== "results") rounds++;
      last = "results";
    } else if (role === "user" && last === "reply") rounds = 0;
  }
  return rounds;
}

/** A tool loop often appends the reply to its messages before it is done with them. */
function withoutReply(prompt: Message[], reply: Message): Message[] {
  const gist = (messages: Message[]) =>
    JSON.stringify([wordsOf(messages), messages.flatMap(({ calls }) => calls.map(({ id, name }) => [id, name]))]);
  for (let start = prompt.length - 1; start >= 0; start--) {
    const { role, results, calls } = prompt[start] as Message;
    if (role === "user" || (results.length > 0 && calls.length === 0)) break;
    if (gist(prompt.slice(start)) === gist([reply])) return prompt.slice(0, start);
  }
  return prompt;
}
