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
