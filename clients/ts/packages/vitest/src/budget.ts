import { type BatchBudget, knownOptions, requireCount, requireRange } from "@attest-ai/core";

export interface TestBudget {
  maxJudgeCalls?: number;
  /** Covers Attest's model calls and the agent's own `metadata.cost_usd`, with that of its sub-agents. */
  maxCostUsd?: number;
}

export function wireBudget(budget: TestBudget | undefined): BatchBudget | undefined {
  const { maxJudgeCalls, maxCostUsd } = knownOptions(budget, "maxJudgeCalls", "maxCostUsd");
  if (maxJudgeCalls !== undefined) requireCount("maxJudgeCalls", maxJudgeCalls, 0);
  if (maxCostUsd !== undefined) requireRange("maxCostUsd", maxCostUsd, 0);
  return budget && { max_judge_calls: maxJudgeCalls, max_cost_usd: maxCostUsd };
}
