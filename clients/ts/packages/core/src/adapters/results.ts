/** Frameworks whose finished run has everything that a trace needs. The engine's `traces/finished.py` reads it. */
import { isThenable } from "../json.js";
import { known } from "../options.js";
import { patternText } from "../pattern.js";
import type { Trace } from "../proto.js";
import { BaseAdapter } from "./base.js";
import { unreadTrace } from "./unread.js";
import { asData, type Loose, runState } from "./values.js";

export interface ResultOptions {
  /** RE2. A tool result that matches marks its call as failed. */
  errorPattern?: RegExp | string;
  /** Replaces the cost at listed prices. */
  costUsd?: number;
  latencyMs?: number;
}

const OPTIONS = ["errorPattern", "costUsd", "latencyMs"] as const;

abstract class ResultAdapter extends BaseAdapter {
  protected unread(framework: string, result: object, output: unknown, options: ResultOptions): Trace {
    const error_pattern = options.errorPattern ? patternText(options.errorPattern) : undefined;
    const run = { framework, result, output, error_pattern, cost_usd: options.costUsd, latency_ms: options.latencyMs };
    return unreadTrace({ format: "result", run: asData(run) }, this.agentId);
  }
}

/** Takes what the OpenAI Agents SDK's `run` gives. For a stream, await `completed` first. */
export class OpenAIAgentsAdapter extends ResultAdapter {
  traceFromResult(result: { state: unknown }, options: ResultOptions = {}): Trace {
    const state = runState(result?.state);
    const step = state?.currentStep?.type;
    if (step !== "next_step_final_output" && step !== "next_step_interruption") {
      throw new TypeError("OpenAIAgentsAdapter needs the result of a finished run; await it, or its `completed`");
    }
    const output = step === "next_step_final_output" ? (result as Loose).finalOutput : undefined;
    return this.unread("openai-agents", { state }, output, known(options, ...OPTIONS));
  }
}

/** Takes what the Vercel AI SDK's `generateText` or an agent's `generate` gives, or the event of `onFinish`. */
export class AISDKAdapter extends ResultAdapter {
  /** `inputMessages` is the prompt or the messages that were sent. Without them the record is incomplete. */
  traceFromResult(
    result: { steps: readonly unknown[] },
    options: ResultOptions & { inputMessages?: readonly unknown[] | string } = {},
  ): Trace {
    const { inputMessages: input, ...rest } = known(options, "inputMessages", ...OPTIONS);
    const given: Loose = result;
    if (!Array.isArray(given?.steps) || given.steps.length === 0) {
      const advice = isThenable(given?.steps) ? "take it from `onFinish`" : "await it";
      throw new TypeError(`AISDKAdapter needs the result of a finished run; ${advice}`);
    }
    const [first] = given.responseMessages ?? given.steps[0].response.messages;
    const taken = { input, opening: first?.role === "tool" ? [first] : [], steps: given.steps.map(stepOf) };
    return this.unread("ai-sdk", taken, structuredOutput(given), rest);
  }
}

function stepOf({ content, usage, finishReason, request, response }: Loose): object {
  const continues = Boolean(request?.body?.previous_response_id || request?.body?.conversation);
  // A generated file is large, and no check reads it.
  const parts = content.map((part: Loose) => ("file" in part ? { type: part.type } : part));
  return { content: parts, usage, finishReason, continues, model: response?.modelId };
}

function structuredOutput(result: Loose): unknown {
  try {
    return typeof result.output === "string" ? undefined : result.output;
  } catch {
    return undefined; // the getter throws when the run made no output
  }
}
