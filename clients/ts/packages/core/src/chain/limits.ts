/** Checks of what a run cost. A figure that the trace does not record is missing evidence, never a pass. */
import { known } from "../options.js";
import type { CallOptions, SoftOptions } from "./base.js";
import { OutputChecks } from "./output.js";

export type Comparison = "lt" | "lte" | "gt" | "gte" | "eq";

export interface ConstraintOptions extends CallOptions {
  value?: number;
  min?: number;
  max?: number;
}

export class LimitChecks extends OutputChecks {
  /** A figure, such as `metadata.cost_usd` or `steps.length`, against `value`, or between `min` and `max`. */
  constraint(field: string, operator: Comparison | "between", options: ConstraintOptions): this {
    const { soft, ...members } = known(options, "value", "min", "max", "soft", "agent");
    return this.add("constraint", { field, operator, ...members }, { soft });
  }

  /** The run cost at most this many US dollars. */
  costUnder(maxCost: number, options?: SoftOptions): this {
    return this.#compare("metadata.cost_usd", "lte", maxCost, options);
  }

  /** The run took at most this many milliseconds. */
  latencyUnder(maxMs: number, options?: SoftOptions): this {
    return this.#compare("metadata.latency_ms", "lte", maxMs, options);
  }

  /** The run used at most this many tokens. */
  tokensUnder(maxTokens: number, options?: SoftOptions): this {
    return this.#compare("metadata.total_tokens", "lte", maxTokens, options);
  }

  /** The run's tokens lie in this range, ends included. */
  tokensBetween(min: number, max: number, options?: SoftOptions): this {
    return this.add("constraint", { field: "metadata.total_tokens", operator: "between", min, max }, options);
  }

  /** The number of the root's steps of every type, as in `stepCount("lte", 10)`. */
  stepCount(operator: Comparison, value: number, options?: SoftOptions): this {
    return this.#compare("steps.length", operator, value, options);
  }

  /** The number of tool calls in the whole run, or by `agent`, as in `toolCallCount("eq", 2)`. */
  toolCallCount(operator: Comparison, value: number, options?: CallOptions): this {
    return this.addOnSteps("constraint", { field: "steps[?type=='tool_call'].length", operator, value }, options);
  }

  #compare(field: string, operator: Comparison, value: number, options: SoftOptions | undefined): this {
    return this.add("constraint", { field, operator, value }, options);
  }
}
