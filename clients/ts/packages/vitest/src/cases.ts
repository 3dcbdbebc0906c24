/**
 * A test for each row of a file, and a pass rate over them.
 *
 * A failing case is shown as skipped for as long as its set can reach the minimum, so that it stops nothing. At the
 * end, a set that has not reached it fails its suite.
 */
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { knownOptions, printable, requireCount, requireRange, type Wire } from "@attest-ai/core";
import type { TestContext } from "vitest";
import type { Attempt } from "./attempt.js";
import { CallSite } from "./call-site.js";
import { isStrict } from "./enforce.js";
import { workerFixture } from "./fixture.js";
import { owner } from "./guard.js";
import { type Meta, PASS_RATE_ERROR } from "./record.js";
import { type Test, testIdOf, worker } from "./worker.js";

export interface CasesOptions {
  /** The share of the cases that must pass. Without it, each failure fails the run. */
  minPassRate?: number;
  /** How many cases run at once. The default is 1. */
  concurrency?: number;
  /** The column that names the cases. The default is `id`, or else a hash of the row. */
  id?: string;
  /** For a file that is not UTF-8 or UTF-16, such as "cp1252". */
  encoding?: string;
  /** For each case, in milliseconds. */
  timeout?: number;
}

type Body<Row> = (row: Row, context: TestContext) => unknown;

// For the hooks that wait for the engine or for other cases, which have timeouts of their own.
const NO_TIMEOUT = 0;

let vitest: typeof import("vitest");

export async function installCases(): Promise<void> {
  vitest = await import("vitest");
}

/** `cases("refunds.csv")("refunds", async (row) => …)`. The file is found from the test file's folder. */
// biome-ignore lint/suspicious/noExplicitAny: a file's rows have no known type unless the caller gives one
export function cases<Row = Record<string, any>>(file: string | URL, options?: CasesOptions) {
  const given = knownOptions(options, "minPassRate", "concurrency", "id", "encoding", "timeout");
  const { minPassRate, concurrency = 1, id, encoding, timeout } = given;
  if (minPassRate !== undefined) requireRange("minPassRate", minPassRate, 0, 1);
  requireCount("concurrency", concurrency);
  const name = file instanceof URL ? fileURLToPath(file) : file;
  const data = readFileSync(resolve(dirname(worker()?.filepath ?? ""), name), "base64");

  return (title: string, body: Body<Row>): void => {
    const site = new CallSite();
    vitest.describe(title, async () => {
      const params: Wire.CaseFile = { name, data, id, encoding };
      const read = (await workerFixture.client.sendRequest("read_cases", params)) as Wire.Cases;
      const set = new CaseSet(minPassRate, site);
      const concurrent = concurrency > 1;
      if (concurrent) limitConcurrency(concurrency);
      vitest.beforeEach(({ task }) => set.begin(task), NO_TIMEOUT);
      vitest.afterAll(() => set.end(), NO_TIMEOUT);
      for (const { id, values } of read.cases)
        vitest.test(id, { concurrent, ...(timeout !== undefined && { timeout }) }, (context) => {
          set.watch(context);
          return body(values as Row, context);
        });
    });
  };
}

/** Vitest has one limit for a whole file. It is raised if need be, and the suite keeps to its own. */
function limitConcurrency(most: number): void {
  vitest.vi.setConfig({ maxConcurrency: Math.max(most, worker()?.config.maxConcurrency ?? 1) });
  const waiting: (() => void)[] = [];
  let running = 0;
  vitest.beforeEach(async ({ onTestFinished }) => {
    if (running++ >= most) await new Promise<void>((start) => waiting.push(start));
    onTestFinished(() => {
      running--;
      waiting.shift()?.();
    });
  }, NO_TIMEOUT);
}

class CaseSet {
  /** Those that were chosen to run. */
  #tests: Test[] | undefined;
  readonly #failed = new Set<Test>();

  constructor(
    private readonly minPassRate: number | undefined,
    private readonly site: CallSite,
  ) {}

  begin({ suite, file }: Readonly<Test>): void {
    if (this.#tests) return;
    this.#tests = (suite?.tasks ?? []).filter((task): task is Test => task.type === "test" && task.mode !== "skip");
    const shared = { set: testIdOf(suite ?? file), min_pass_rate: this.minPassRate, total: this.#tests.length };
    for (const test of this.#tests) (test.meta as Meta).attestCase = { ...shared, id: test.name };
  }

  watch({ task, onTestFailed }: TestContext): void {
    const attempt = owner();
    if (attempt && this.minPassRate !== undefined) onTestFailed(() => this.#tolerate(task, attempt), NO_TIMEOUT);
  }

  async #tolerate(test: Test, attempt: Attempt): Promise<void> {
    const { retry = 0 }: { retry?: number | { count?: number } } = test;
    if ((test.result?.retryCount ?? 0) < (typeof retry === "number" ? retry : (retry.count ?? 0))) return;
    const { outcome } = await this.#judge({ failed: this.#failed.add(test).size });
    if (outcome === "missed" || !wasChecked(attempt)) return;
    const errors = (test.result?.errors ?? []).map(({ name, message }) => ({ name, message }));
    (test.meta as Meta).attestTolerated = errors;
    attempt.tolerate(printable(`failed, within the minimum pass rate: ${errors[0]?.message?.split("\n")[0]}`));
  }

  async end(): Promise<void> {
    if (this.minPassRate === undefined || !this.#tests) return;
    const counts = { passed: 0, failed: 0, skipped: 0 };
    for (const test of this.#tests) {
      const state = test.result?.state;
      if (state === "pass") counts.passed++;
      else if (state === "fail" || this.#failed.has(test)) counts.failed++;
      else counts.skipped++;
    }
    const { outcome, message } = await this.#judge(counts);
    if (outcome === "met" || outcome === "not_evaluated") return;
    throw this.site.pointHere(Object.assign(new Error(message), { name: PASS_RATE_ERROR }));
  }

  async #judge(counts: Wire.CaseCounts): Promise<Wire.CasesVerdict> {
    const params = { ...counts, min_pass_rate: this.minPassRate, total: this.#tests?.length };
    return (await workerFixture.client.sendRequest("judge_cases", params)) as Wire.CasesVerdict;
  }
}

/** A broken check, or one that strict mode fails for want of evidence, says nothing about the agent. */
function wasChecked({ isBroken, body, recordedTrials }: Attempt): boolean {
  const bodyRuns = [body, ...recordedTrials.flatMap(({ trials = [] }) => trials)];
  const rows = bodyRuns.flatMap(({ batches = [] }) => batches).flatMap(({ rows }) => rows);
  const lacksEvidence = isStrict(undefined) && rows.some((row) => row.status === "not_evaluated");
  return !isBroken && !lacksEvidence && !rows.some((row) => row.failure_class === "spec_error");
}
