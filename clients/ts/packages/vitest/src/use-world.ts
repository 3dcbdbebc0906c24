/** A simulated world that ends with the test. */
import { knownOptions, separateWorlds, startWorld, type WorldOptions, type WorldSession } from "@attest-ai/core";
import { owner } from "./guard.js";
import { setupOptions } from "./run.js";
import { isConcurrent } from "./worker.js";

export function installWorlds(): void {
  separateWorlds(() => {
    try {
      const attempt = owner();
      if (attempt?.trials?.isConcurrent && attempt.bodyRun.trial) return attempt.bodyRun;
      return attempt && isConcurrent(attempt.test) ? attempt : undefined;
    } catch {
      return undefined; // reading a variable must not throw, and code of no known test sees no test's world
    }
  });
}

/** Starts the world in this file, and sets its variable until the test, or the trial, ends. */
export async function useWorld(file: string | URL, options?: WorldOptions): Promise<WorldSession> {
  const { enginePath = setupOptions().enginePath, setEnv } = knownOptions(options, "enginePath", "setEnv");
  const attempt = owner();
  if (!attempt || attempt.finished) throw new Error("useWorld() works only inside a running test; use startWorld()");
  const starting = startWorld(file, { enginePath, setEnv });
  attempt.bodyRun.cleanups.push(() => starting.then((world) => world.stop()).catch(() => {}));
  return starting;
}
