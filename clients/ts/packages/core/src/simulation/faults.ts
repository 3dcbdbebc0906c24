import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { runningAgent } from "../agent-run.js";
import { known, requireRange } from "../options.js";

export interface FaultOptions {
  errorRate?: number;
  latencyJitterMs?: number;
  seed?: number;
}

/** Wraps `fn` so that each call may fail, or start late. */
export function faultInject<Args extends unknown[], Returned>(
  options: FaultOptions,
  fn: (...args: Args) => Returned,
): (...args: Args) => Promise<Awaited<Returned>> {
  const disturb = faults(known(options, "errorRate", "latencyJitterMs", "seed"));
  return async (...args): Promise<Awaited<Returned>> => {
    const name = fn.name || "anonymous";
    await disturb(`Injected fault in ${name}`).catch((error) => {
      runningAgent()?.faults.push(name);
      throw error;
    });
    return await fn(...args);
  };
}

/** Each call of the result may throw `message`, and otherwise waits. One seed gives one sequence. */
export function faults({ errorRate = 0, latencyJitterMs = 0, seed }: FaultOptions): (message: string) => Promise<void> {
  requireRange("the error rate", errorRate, 0, 1);
  requireRange("the latency jitter", latencyJitterMs, 0);
  const random = seed === undefined ? Math.random : seeded(seed);
  return async (message) => {
    if (errorRate > 0 && random() < errorRate) throw new Error(message);
    if (latencyJitterMs > 0) await sleep(random() * latencyJitterMs);
  };
}

// Math.random takes no seed. Hashing a counter gives unrelated sequences even for seeds 1, 2 and 3.
function seeded(seed: number): () => number {
  let draws = 0;
  return () => createHash("sha256").update(`${seed}:${draws++}`).digest().readUInt32BE() / 2 ** 32;
}
