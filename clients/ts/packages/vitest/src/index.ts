import { runEngineOfThread, type Tiered } from "@attest-ai/core";
import { installCases } from "./cases.js";
import { type AttestEngineFixture, workerFixture } from "./fixture.js";
import { installGuard } from "./guard.js";
import { installMatchers } from "./matchers.js";
import { runSocket } from "./run.js";
import { installWorlds } from "./use-world.js";
import { installWatching } from "./watching.js";
import { worker } from "./worker.js";

export { type WatchedRun, type WatchOptions, watch } from "@attest-ai/core";
export type { TestBudget } from "./budget.js";
export { type CasesOptions, cases } from "./cases.js";
export { AttestAssertionError, enforceOutcome } from "./enforce.js";
export { type FaultsOptions, faults } from "./faults.js";
export {
  AttestEngineFixture,
  attestPlugins,
  type EnforceOptions,
  type EvaluateOptions,
  type FixtureOptions,
  type InspectOptions,
} from "./fixture.js";
export type { TestContextLike } from "./guard.js";
export type { AttestMatchers } from "./matchers.js";
export { AttestReporter, type ReporterOptions } from "./reporter.js";
export { attestGlobalSetup, type SetupOptions } from "./setup.js";
export { type TrialsOptions, trials } from "./trials.js";
export { type UseReplayOptions, useReplay } from "./use-replay.js";
export { useTool } from "./use-tool.js";
export { useWorld } from "./use-world.js";

export const { evaluate, inspect } = workerFixture;

/** This worker's fixture, which `evaluate` and `inspect` use too. */
export function useAttest(): AttestEngineFixture {
  return workerFixture;
}

/** Keeps the items whose function is tagged with at most this tier, or not tagged at all. */
export function filterByTier<Item extends { name: string; fn?: object }>(
  items: readonly Item[],
  maxTier: number,
): Item[] {
  return items.filter(({ fn }) => ((fn as Tiered | undefined)?._attest_tier ?? maxTier) <= maxTier);
}

// A config file may import this module for the reporter.
if (worker()) {
  runEngineOfThread.socket = runSocket();
  await installGuard();
  installMatchers(await import("vitest"));
  installWorlds();
  await installWatching();
  await installCases();
}
