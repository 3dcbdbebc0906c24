/** Prints Attest's summary, records the run and writes report-v2. In Vitest's main process, it must not import `vitest`. */
import { rmSync } from "node:fs";
import { resolve } from "node:path";
import type { Wire } from "@attest-ai/core";
import type { Reporter, TestCase, TestModule, TestRunEndReason, Vitest } from "vitest/node";
import { Recorder } from "./recording.js";
import { beginRun } from "./run.js";

export interface ReporterOptions {
  /** Relative to Vitest's root. `--outputFile.attest=<path>` serves when this is not set. */
  outputFile?: string;
}

export class AttestReporter implements Reporter {
  readonly recordsAttestRuns = true;
  #vitest!: Vitest;
  #recorder!: Recorder;

  constructor(private readonly options: ReporterOptions = {}) {}

  onInit(vitest: Vitest): void {
    this.#vitest = vitest;
    this.#recorder = new Recorder(vitest);
    for (const { config } of [vitest, ...vitest.projects]) config.includeTaskLocation = true;
    this.#removeOldReport();
  }

  onTestRunStart(): void {
    beginRun(this.#vitest);
    this.#removeOldReport();
  }

  /** If this run dies, even in a global setup, the gate must not read the last one's report. */
  #removeOldReport(): void {
    if (this.#path) rmSync(this.#path, { force: true });
  }

  onTestCaseResult(test: TestCase): void {
    this.#recorder.onTestCaseResult(test);
  }

  async onTestRunEnd(
    modules: readonly TestModule[],
    unhandledErrors: readonly unknown[],
    reason: TestRunEndReason,
  ): Promise<void> {
    const entries: Wire.RunEntry[] = [];
    // Vitest fails such runs without failing any test, and the gate reads only tests.
    if (unhandledErrors.length > 0) entries.push(failedRun("unhandled errors"));
    if (reason === "interrupted") entries.push(failedRun("the run was interrupted"));
    if (modules.length === 0 && !this.#vitest.config.passWithNoTests)
      entries.push(failedRun("no test files were found"));
    await this.#recorder.finish(modules, entries, this.#path);
  }

  get #path(): string | undefined {
    const { root, outputFile } = this.#vitest.config;
    const path = this.options.outputFile ?? (typeof outputFile === "object" ? outputFile.attest : undefined);
    return path && resolve(root, path);
  }
}

export default AttestReporter;

function failedRun(name: string): Wire.RunEntry {
  return { test: { test_id: `vitest > ${name}`, name, file: "vitest", line: 1, outcome: "failed" } };
}
