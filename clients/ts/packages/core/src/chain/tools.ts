/** Checks of which tools the agent called, in what order and with what. */
import { known } from "../options.js";
import type { CallOptions, List } from "./base.js";
import { type Comparison, LimitChecks } from "./limits.js";

export type Operator = Comparison | "ne" | "in" | "not_in";
export type Pair = readonly [string, string];

export interface ToolsOptions extends CallOptions {
  tools?: List<string>;
}
export interface CardinalityOptions extends CallOptions {
  /** Counts separately for each value of this argument. */
  per?: string;
  atMost?: number;
  /** `atMost` and `atLeast`, under the names that a suite file and a failure use. */
  max?: number;
  min?: number;
  atLeast?: number;
}
export interface TrajectoryOptions extends CallOptions {
  mode?: "strict" | "unordered" | "subset" | "superset";
}

export class ToolChecks extends LimitChecks {
  /** These were called in this order. Other calls may come between them. */
  toolsCalledInOrder(tools: List<string>, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "contains_in_order", tools }, options);
  }

  /** These were called back to back, in this order. For the whole list of calls, use `trajectory`. */
  toolsCalledExactly(tools: List<string>, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "exact_order", tools }, options);
  }

  /** The tool was called at most `maxRepetitions` times. */
  noToolLoops(tool: string, maxRepetitions = 1, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "loop_detection", tool, max_repetitions: maxRepetitions }, options);
  }

  /** No tool was called twice. Model calls count only if `tools` names them. */
  noDuplicateTools(options?: ToolsOptions): this {
    const { soft, agent, tools } = known(options, "tools", "soft", "agent");
    return this.addOnSteps("trace", { check: "no_duplicates", tools }, { soft, agent });
  }

  /** Each of these was called. */
  requiredTools(tools: List<string>, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "required_tools", tools }, options);
  }

  /** None of these was called, by this agent or by one that it delegated to. */
  forbiddenTools(tools: List<string>, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "forbidden_tools", tools }, options);
  }

  /** The number of calls is within bounds. */
  toolCardinality(tool: string, options: CardinalityOptions): this {
    const given = known(options, "per", "atMost", "atLeast", "max", "min", "soft", "agent");
    const { soft, agent, per, max, min, atMost = max, atLeast = min } = given;
    if ((max !== undefined && given.atMost !== undefined) || (min !== undefined && given.atLeast !== undefined))
      throw new Error("max is atMost, and min is atLeast: give each bound once");
    if (atMost === undefined && atLeast === undefined) throw new Error("toolCardinality needs atMost or atLeast");
    return this.addOnSteps(
      "trace",
      { check: "tool_cardinality", tool, per, min: atLeast, max: atMost },
      { soft, agent },
    );
  }

  /** The calls are this list (`strict`), these in any order, no more than these, or at least these. */
  trajectory(tools: List<string>, options?: TrajectoryOptions): this {
    const { soft, agent, mode = "strict" } = known(options, "mode", "soft", "agent");
    return this.addOnSteps("trace", { check: "trajectory", mode, tools }, { soft, agent });
  }

  /** For each [before, after] pair both were called, in that order. `tools` must be called too. */
  trajectoryPartialOrder(order: List<Pair>, options?: ToolsOptions): this {
    const { soft, agent, tools } = known(options, "tools", "soft", "agent");
    return this.addOnSteps("trace", { check: "trajectory", mode: "partial_order", order, tools }, { soft, agent });
  }

  /** If `after` was called at all, `before` was called first. */
  toolCalledBefore(before: string, after: string, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "tool_order", before, after }, options);
  }

  /** No block of `period` calls occurs `minRepeats` times back to back: a, b, a, b has period 2. */
  noToolCycles(period: number, options?: CallOptions & { minRepeats?: number }): this {
    const { soft, agent, minRepeats = 2 } = known(options, "minRepeats", "soft", "agent");
    return this.addOnSteps("trace", { check: "cycle", period, min_repeats: minRepeats }, { soft, agent });
  }

  /** At most this many calls in a row failed. */
  maxToolFailureStreak(maxStreak: number, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "failure_streak", max: maxStreak }, options);
  }

  /** In every call to the tool, this argument (a dotted path) compares true with `value`. */
  toolArgSatisfies(tool: string, arg: string, op: Operator, value: unknown, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "arg_predicate", tool, arg, op, value }, options);
  }
}
