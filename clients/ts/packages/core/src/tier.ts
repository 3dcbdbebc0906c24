import { requireCount } from "./options.js";

export const TIER_1 = 1;
export const TIER_2 = 2;
export const TIER_3 = 3;

export interface Tiered {
  _attest_tier?: number;
}

/** Tags a function with a cost tier, which `filterByTier` reads. */
export function tier(level: number): <F extends object>(fn: F) => F & Tiered {
  requireCount("a tier", level, 0);
  return (fn) => Object.assign(fn, { _attest_tier: level });
}
