/** Prints Attest's summary, records the run and writes report-v2. In Vitest's main process, it must not import `vitest`. */
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { formatUsage, printable } from "@attest-ai/core";
import type { Reporter, TestCase, TestModule, TestRunEndReason, Vitest } from "vitest/node";
import { rowsOf } from "./record.js";
import { Recorder } from "./recording.js";
import { type Entry, entriesOf, type Report, reportOf } from "./report.js";
import { beginRun } from "./run.js";

export type { Report };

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
  }

  onTestRunStart(): void {
    beginRun(this.#vitest);
    // If this run dies, the gate must not read the last one's report.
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
    const entries = modules.flatMap((module) => [...entriesOf(module, this.#vitest.config.root)]);
    // Vitest fails such runs without failing any test, and the gate reads only tests.
    if (unhandledErrors.length > 0) entries.push(failedRun("unhandled errors"));
    if (reason === "interrupted") entries.push(failedRun("the run was interrupted"));
    if (modules.length === 0 && !this.#vitest.config.passWithNoTests)
      entries.push(failedRun("no test files were found"));
    const report = reportOf(entries);
    const lines = summaryOf(entries, report);
    if (lines.length > 0) this.#vitest.logger.log(`${lines.map(printable).join("\n")}\n`);
    await this.#recorder.record(report);
    if (this.#path) save(report, this.#path);
  }

  get #path(): string | undefined {
    const { root, outputFile } = this.#vitest.config;
    const path = this.options.outputFile ?? (typeof outputFile === "object" ? outputFile.attest : undefined);
    return path && resolve(root, path);
  }
}

export default AttestReporter;

function failedRun(name: string): Entry {
  return { test: { test_id: `vitest > ${name}`, name, file: "vitest", line: 1, outcome: "failed" } };
}

function summaryOf(entries: readonly Entry[], { summary: { usage } }: Report): string[] {
  const soft: string[] = [];
  const trials: string[] = [];
  for (const { test, record } of entries) {
    if (!test || !record) continue;
    const count = rowsOf(record.batches).filter((row) => row.status === "soft_fail").length;
    if (count > 0 && test.outcome !== "failed") soft.push(`  ${test.test_id}: ${count} soft (${test.outcome})`);
    for (const line of record.trials?.summary ?? []) trials.push(`  ${test.test_id}: ${line}`);
  }
  return [
    ...(soft.length ? ["Attest soft failures", ...soft] : []),
    ...(trials.length ? ["Attest trials", ...trials] : []),
    ...(usage.model_calls || usage.budget_refused ? [`attest usage: ${formatUsage(usage)}`] : []),
  ];
}

function save(report: Report, path: string): void {
  // A lone surrogate, in a test's name or a trace, would make the file unreadable to strict parsers.
  const text = JSON.stringify(report, null, 2).replace(/\\\\|\\ud[89a-f]../g, (found) =>
    found === "\\\\" ? found : "\ufffd",
  );
  const partial = `${path}.${process.pid}.partial`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(partial, `${text}\n`);
  renameSync(partial, path);
}
