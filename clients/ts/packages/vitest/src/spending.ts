import { type BatchBudget, knownOptions, requireCount, requireRange, type Trace, type Usage } from "@attest-ai/core";

export interface TestBudget {
  maxJudgeCalls?: number;
  /** Covers Attest's model calls and the agent's own `metadata.cost_usd`. */
  maxCostUsd?: number;
}

export function requireBudget(budget: TestBudget | undefined): TestBudget | undefined {
  const { maxJudgeCalls, maxCostUsd } = knownOptions(budget, "maxJudgeCalls", "maxCostUsd");
  if (maxJudgeCalls !== undefined) requireCount("maxJudgeCalls", maxJudgeCalls, 0);
  if (maxCostUsd !== undefined) requireRange("maxCostUsd", maxCostUsd, 0);
  return budget;
}

/** What one test has spent. */
export class Spending {
  readonly #chargedTraces = new Set<string>();
  #judgeCalls = 0;
  #costUsd = 0;
  #latest: Promise<unknown> = Promise.resolve();

  /** Runs a batch with what remains of the budgets. Batches take turns, so that two cannot spend the same remainder. */
  spend<T extends { usage: Usage }>(
    trace: Trace,
    budgets: readonly (TestBudget | undefined)[],
    send: (remaining: BatchBudget | undefined) => Promise<T>,
  ): Promise<T> {
    if (!this.#chargedTraces.has(trace.trace_id)) this.#costUsd += Math.max(trace.metadata?.cost_usd || 0, 0);
    this.#chargedTraces.add(trace.trace_id);
    const run = async () => {
      const batch = await send(budgets.some(Boolean) ? this.remaining(...budgets) : undefined);
      this.#judgeCalls += batch.usage.judge_calls;
      this.#costUsd += batch.usage.cost_usd;
      return batch;
    };
    const sent = budgets.some(Boolean) ? this.#latest.then(run) : run();
    this.#latest = Promise.allSettled([this.#latest, sent]).then(() => {});
    return sent;
  }

  remaining(...budgets: (TestBudget | undefined)[]): BatchBudget {
    const left = (limit: keyof TestBudget, spent: number) => {
      const limits = budgets.flatMap((budget) => budget?.[limit] ?? []);
      return limits.length ? Math.max(Math.min(...limits) - spent, 0) : undefined;
    };
    return {
      max_judge_calls: left("maxJudgeCalls", this.#judgeCalls),
      max_cost_usd: left("maxCostUsd", this.#costUsd),
    };
  }
}
