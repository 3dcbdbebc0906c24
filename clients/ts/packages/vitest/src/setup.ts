/** For `globalSetup`. It runs in Vitest's main process, so it must not import `vitest`. */
import { knownOptions, type RunEngine, requireRange, resolveEngine, startRunEngine } from "@attest-ai/core";
import type { TestProject, Vitest } from "vitest/node";
import { ensureRecorder } from "./recording.js";
import { beginRun, type SetupOptions } from "./run.js";

export type { SetupOptions };

export interface GlobalSetup {
  setup(project: TestProject): Promise<void>;
  teardown(): Promise<void>;
}

const engines = new WeakMap<Vitest, Map<string, Promise<RunEngine | undefined>>>();

export function attestGlobalSetup(options?: SetupOptions): GlobalSetup {
  const given = knownOptions(options, "enginePath", "logLevel", "minPassRate");
  if (given.minPassRate !== undefined) requireRange("minPassRate", given.minPassRate, 0, 1);
  const runs = new Set<Vitest>();
  return {
    async setup(project) {
      // A missing engine is then reported once, and a download happens once and outside any test's timeout.
      const enginePath = process.env.ATTEST_SOCKET?.trim() ? undefined : await resolveEngine(given.enginePath);
      project.provide("attestOptions", { ...given, enginePath });
      beginRun(project.vitest);
      ensureRecorder(project.vitest);
      runs.add(project.vitest);
      const share = () => enginePath && shareEngine(project, enginePath, given.logLevel);
      await share();
      project.onTestsRerun(async () => {
        beginRun(project.vitest);
        await share();
      });
    },
    async teardown() {
      for (const vitest of runs) {
        const stopping = [...(engines.get(vitest)?.values() ?? [])];
        engines.delete(vitest);
        runs.delete(vitest);
        await Promise.all(stopping.map(async (engine) => (await engine)?.stop()));
      }
    },
  };
}

/** Projects that name the same engine share it. It is started again only if it has died. */
async function shareEngine(project: TestProject, path: string, logLevel: SetupOptions["logLevel"]): Promise<void> {
  const variables = project.config.env;
  if (variables?.ATTEST_SOCKET?.trim()) return;
  const ofRun = engines.get(project.vitest) ?? new Map<string, Promise<RunEngine | undefined>>();
  engines.set(project.vitest, ofRun);
  const key = `${logLevel} ${path}`;
  const start = () => startRunEngine(path, logLevel, variables);
  const starting = ofRun.get(key)?.then((engine) => (engine?.isRunning === false ? start() : engine)) ?? start();
  ofRun.set(key, starting);
  project.provide("attestSocket", (await starting)?.socket);
}

export const { setup, teardown } = attestGlobalSetup();
