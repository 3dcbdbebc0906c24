import { copyEvidence, isThenable } from "../json.js";
import { known } from "../options.js";
import { patternText } from "../pattern.js";
import type { JsonObject, Trace } from "../proto.js";
import { TraceBuilder } from "../trace-builder.js";
import { unreadTrace } from "./unread.js";

export interface ResponseOptions {
  /** What was sent. It gives the conversation and its earlier tool calls; without it the record is incomplete. */
  inputMessages?: readonly unknown[] | string;
  /** The responses of a tool loop before this one, whose calls and tokens are added. With too few, the total is unset. */
  earlierResponses?: readonly unknown[];
  /** A system prompt that was sent apart from the messages. */
  system?: unknown;
  /** RE2. A tool result that matches marks its call as failed. */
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
  ...(["startedAtMs", "endedAtMs", "model", "structuredOutput", "system"] as const),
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

/** Hands a finished response to the engine. It never calls a model. */
export abstract class ResponseAdapter<Response = unknown> extends BaseAdapter {
  /** The engine's name for the format. */
  protected abstract readonly provider: string;

  traceFromResponse(response: Response, options: ResponseOptions = {}): Trace {
    const { inputMessages, earlierResponses = [], errorPattern, ...given } = known(options, ...OPTIONS);
    const take = (each: Response) => {
      if (each && !isThenable(each) && !(Symbol.asyncIterator in Object(each))) return this.plain(each, options);
      throw new TypeError(`${this.constructor.name} needs a finished response; await it, or collect its stream first`);
    };
    const sent = inputMessages === undefined ? undefined : [inputMessages].flat();
    const run = {
      provider: this.provider,
      response: take(response),
      earlier_responses: (earlierResponses as Response[]).map(take),
      input_messages: sent,
      system: given.system,
      error_pattern: errorPattern ? patternText(errorPattern) : undefined,
      model: given.model,
      structured_output: given.structuredOutput,
      cost_usd: given.costUsd,
      latency_ms: given.latencyMs,
      started_at_ms: given.startedAtMs,
      ended_at_ms: given.endedAtMs,
      now_ms: this.nowMs(),
    };
    const source = { format: "response", run, ...this.ownMembers(response, sent, options) };
    return unreadTrace(copyEvidence(source, "adapter"), this.agentId);
  }

  protected plain(response: Response, _options: ResponseOptions): unknown {
    return response;
  }

  /** The trace's `input` and `output`, where the engine's are not wanted. */
  protected ownMembers(_response: Response, _sent: unknown[] | undefined, _options: ResponseOptions): JsonObject {
    return {};
  }
}

/** For a provider whose format the engine does not know. A subclass takes each part out of the response. */
export abstract class BaseProviderAdapter<Response = unknown> extends ResponseAdapter<Response> {
  protected readonly provider = "custom";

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

  protected override plain(response: Response, options: ResponseOptions): JsonObject {
    const [input_tokens, output_tokens] = this.extractTokenSplit(response);
    return {
      completion: this.extractCompletion(response),
      refusal: this.extractRefusal(response),
      model: this.extractModel(response, options),
      total_tokens: this.extractTotalTokens(response),
      input_tokens,
      output_tokens,
      calls: this.extractToolCalls(response),
    };
  }

  protected override ownMembers(response: Response, sent: unknown[] | undefined, options: ResponseOptions): JsonObject {
    const output = this.buildOutput(response, this.extractCompletion(response) ?? "", options);
    return { input: this.extractInput(sent), output };
  }
}
