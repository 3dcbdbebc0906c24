/** Attest's own model calls. The agent's calls are not counted. */
import type { Usage } from "./proto.js";

export const NO_USAGE: Readonly<Usage> = Object.freeze({
  model_calls: 0,
  judge_calls: 0,
  input_tokens: 0,
  output_tokens: 0,
  cached_tokens: 0,
  cost_usd: 0,
  retry_cost_usd: 0,
  unpriced_calls: 0,
  budget_refused: 0,
});

export function addUsage(first: Usage, second: Usage): Usage {
  const sum = { ...first };
  for (const name of Object.keys(NO_USAGE) as (keyof Usage)[]) sum[name] += second[name];
  return sum;
}

export function formatUsage(usage: Usage): string {
  return [
    `${usage.model_calls} model calls`,
    `${usage.input_tokens + usage.output_tokens} tokens (${usage.cached_tokens} cached)`,
    `$${usage.cost_usd.toFixed(4)}`,
    `retry cost $${usage.retry_cost_usd.toFixed(4)}`,
    ...(usage.budget_refused ? [`${usage.budget_refused} calls refused by budget`] : []),
    ...(usage.unpriced_calls ? [`${usage.unpriced_calls} unpriced calls not in $`] : []),
  ].join(" · ");
}
