/** For `globalSetup`. It runs in Vitest's main process, so it must not import `vitest`. */
import { knownOptions, requireRange, resolveEngine } from "@attest-ai/core";
import type { TestProject } from "vitest/node";
import { ensureRecorder } from "./recording.js";
import { beginRun, type SetupOptions } from "./run.js";

export type { SetupOptions };

export interface GlobalSetup {
  setup(project: TestProject): Promise<void>;
  teardown(): Promise<void>;
}

export function attestGlobalSetup(options?: SetupOptions): GlobalSetup {
  const given = knownOptions(options, "enginePath", "logLevel", "minPassRate");
  if (given.minPassRate !== undefined) requireRange("minPassRate", given.minPassRate, 0, 1);
  return {
    async setup(project) {
      // A missing engine is then reported once, and a download happens once and outside any test's timeout.
      const enginePath = process.env.ATTEST_SOCKET?.trim() ? undefined : await resolveEngine(given.enginePath);
      project.provide("attestOptions", { ...given, enginePath });
      beginRun(project.vitest);
      ensureRecorder(project.vitest);
      project.onTestsRerun(() => beginRun(project.vitest));
    },
    // Each engine ends with its worker.
    async teardown() {},
  };
}

export const { setup, teardown } = attestGlobalSetup();
