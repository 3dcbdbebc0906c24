/** One attempt at one test: its chains, its evaluations and what they spent. */
import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import {
  type AgentResult,
  type AttestClient,
  type BatchBudget,
  type Chain,
  copyEvidence,
  type Enforceable,
  environmentFlag,
  IdScope,
  secretVariables,
  type Wire,
} from "@attest-ai/core";
import { CallSite } from "./call-site.js";
import { Outstanding } from "./outstanding.js";
import type { Meta } from "./record.js";
import { hasSummary } from "./run.js";
import { offerTraces } from "./traces.js";
import { type Test, testIdOf } from "./worker.js";

/** One run of the test's body: the plain one, or a trial. */
export class BodyRun {
  readonly ids: IdScope;
  readonly chains = new Map<Chain, CallSite>();
  readonly evaluations = new Outstanding();
  readonly batches: Wire.RecordedBatch[] = [];
  /** A trial's results, which are enforced at the end, and whether each was asked for in strict mode. */
  readonly results = new Map<Enforceable, boolean | undefined>();
  /** Other verdicts that a trial enforced, such as those of `repeat`. */
  readonly enforced = new Map<Enforceable, boolean | undefined>();

  /** What ends with it. These do not throw. */
  readonly cleanups: (() => unknown)[] = [];

  constructor(
    testId: string,
    /** Counted from 1. */
    readonly trial?: number,
    /** The label of the fault that is injected into it. */
    readonly fault?: string,
  ) {
    this.ids = new IdScope(testId);
  }

  async end(): Promise<void> {
    while (this.cleanups.length > 0) await this.cleanups.shift()?.();
  }
}

const concurrentTrial = new AsyncLocalStorage<{ attempt: Attempt; bodyRun: BodyRun }>();

export class Attempt {
  readonly testId: string;
  readonly body: BodyRun;
  readonly trialRuns = new Outstanding();
  readonly recordedTrials: Wire.RecordedTrials[] = [];
  /** What the engine charged for each batch. It works out from these what is left of a budget. */
  readonly charges: Wire.Charge[] = [];
  readonly replays: Wire.ReplayUse[] = [];
  /** How many watches have asked for each fixture's name. The body and its first trial ask for the same ones. */
  readonly fixtureCounts = new Map<string, number>();
  budgetSpent = false;
  /** The client that it last evaluated on. */
  client: AttestClient | undefined;
  /** Set while `trials()` runs. Its options hold for the evaluations inside. */
  trials: { budget?: BatchBudget; strict?: boolean; hasContext: boolean; isConcurrent?: boolean } | undefined;
  finished = false;
  /** Whether it failed for a cause that no pass rate excuses: a stopped agent, or a forgotten chain. */
  isBroken = false;
  #isTolerated = false;
  /** The trial that runs alone. Code that has lost its async context still belongs to it. */
  #loneTrial: BodyRun | undefined;
  readonly #meta: Meta;
  readonly #earlierCharges: Wire.Charge[];
  #latestBatch: Promise<unknown> = Promise.resolve();
  #errorsAtSkip: number | undefined;
  readonly #traces = new Map<Wire.RecordedBatch, unknown>();
  readonly #stops: Error[] = [];

  constructor(readonly test: Test) {
    this.#meta = test.meta as Meta;
    this.testId = testIdOf(test);
    this.body = new BodyRun(this.testId);
    this.#earlierCharges = this.#meta.attest?.charges ?? [];
  }

  /** The body, or the trial that the running code belongs to. */
  get bodyRun(): BodyRun {
    const trial = concurrentTrial.getStore();
    return trial?.attempt === this ? trial.bodyRun : (this.#loneTrial ?? this.body);
  }

  async inTrial<T>(bodyRun: BodyRun, isAlone: boolean, work: () => Promise<T>): Promise<T> {
    if (!isAlone) return concurrentTrial.run({ attempt: this, bodyRun }, work);
    this.#loneTrial = bodyRun;
    return work().finally(() => {
      this.#loneTrial = undefined;
    });
  }

  /** Whether an agent spent money that no watch had reserved. */
  get hasUnreservedCost(): boolean {
    const watched = new Set(this.charges.flatMap((charge) => (charge.watched ? [charge.trace_id] : [])));
    return this.charges.some((charge) => charge.agent_usd && !watched.has(charge.trace_id));
  }

  /** Shows a failed test as skipped, so that it does not fail the run. */
  tolerate(note: string): void {
    this.#isTolerated = true;
    this.skipAfterwards(note);
  }

  own(chain: Chain): void {
    if (!this.bodyRun.chains.has(chain)) this.bodyRun.chains.set(chain, new CallSite());
  }

  /** A batch with a budget waits for the earlier ones, so that two cannot spend the same remainder. */
  schedule<T>(hasBudget: boolean, send: () => Promise<T>): Promise<T> {
    const sent = hasBudget ? this.#latestBatch.then(send) : send();
    this.#latestBatch = Promise.allSettled([this.#latestBatch, sent]).then(() => {});
    return sent;
  }

  add(bodyRun: BodyRun, result: AgentResult): void {
    const trace = environmentFlag("ATTEST_REPORT_TRACES") ? copyEvidence(result.trace, "trace") : undefined;
    const input = JSON.stringify(copyEvidence(result.trace.input ?? null, "input"));
    const input_hash = createHash("sha256").update(input).digest("hex").slice(0, 16);
    const batch = { rows: result.assertionResults.map((row) => ({ ...row })), trace, input_hash };
    bodyRun.batches.push(batch);
    this.#traces.set(batch, result.trace);
    if (bodyRun.trial) bodyRun.results.set(result, undefined);
    if (batch.rows.some(({ status }) => status !== "pass")) this.noteSecrets();
  }

  /** A test may set a secret, and take it away again before the run is stored. */
  noteSecrets(): void {
    if (!hasSummary() || (this.#traces.size === 0 && this.test.result?.state !== "fail")) return;
    const now = secretVariables().map(([, value]) => value);
    this.#meta.attestSecrets = [...new Set([...(this.#meta.attestSecrets ?? []), ...now])];
  }

  /** Fails the test when it ends, even if this error was caught, and even under `it.fails`. */
  stop(error: Error): void {
    this.#stops.push(error);
    this.isBroken = true;
    if (!this.finished) this.test.fails = false;
  }

  /** Skips a test whose body is over, whatever that threw. */
  skipAfterwards(reason: string): void {
    Object.assign(this.test.result ?? {}, { state: "skip", pending: true, note: reason, errors: undefined });
  }

  skip(reason: string): never {
    const result = this.test.result;
    // Vitest lets a skip wipe out a failure, such as that of an earlier `expect.soft`.
    if (this.finished || !result || result.state === "fail") throw new Error(reason);
    this.#errorsAtSkip ??= result.errors?.length ?? 0;
    this.body.evaluations.abandon();
    // Vitest takes the note from the thrown error, which a forgotten `await` would lose.
    Object.assign(result, { note: reason });
    return this.test.context.skip(reason);
  }

  /** Early releases of Vitest 3 run no hook after a skip, so there a skipped body must be settled at once. */
  async runBody(body: () => unknown): Promise<void> {
    try {
      await body();
    } catch (error) {
      if (this.#errorsAtSkip !== undefined && !isSkip(error)) this.#withdrawSkip();
      throw error;
    } finally {
      if (this.#skipped) await this.#settle();
    }
  }

  /** Throws what the test should have thrown itself. */
  async finish(): Promise<void> {
    if (this.finished) return;
    await this.#settle().finally(() => {
      this.finished = true;
    });
    if (this.test.result?.state === "fail" || this.#skipped) return;
    const sites = [...this.body.chains].flatMap(([chain, site]) => (chain.evaluated ? [] : site));
    const chains = sites.length === 1 ? "chain" : "chains";
    this.isBroken ||= sites.length > 0;
    if (sites[0]) throw sites[0].pointHere(new Error(`${sites.length} expect() ${chains} built but never evaluated`));
  }

  /** Waits for whatever was not awaited, and throws its failures. */
  async #settle(): Promise<void> {
    const result = this.test.result;
    // A test that has timed out may be stuck inside a trial.
    const missed = result?.state === "fail" || this.#isTolerated ? [] : await this.trialRuns.missedErrors();
    missed.push(...(await this.body.evaluations.missedErrors()));
    await this.body.end();
    const isReported = ({ message }: Error) =>
      [...missed, ...(result?.errors ?? [])].some((error) => (error as Error | undefined)?.message === message);
    for (const error of this.#stops.splice(0)) if (!isReported(error)) missed.push(error);
    const hasFailed = result?.state === "fail" || this.#isTolerated || missed.length > 0;
    offerTraces(this.#traces, hasFailed, this.#meta);
    if (hasFailed) this.noteSecrets();
    // A retried test keeps the rows of its last attempt, and the charges of all.
    const charges = [...this.#earlierCharges, ...this.charges];
    const attempt = { batches: this.body.batches, trial_runs: this.recordedTrials, replays: this.replays };
    if (charges.length > 0 || attempt.trial_runs.length > 0 || attempt.replays.length > 0 || this.#meta.attest)
      this.#meta.attest = { attempt, charges };

    const failures = missed.filter((error) => !isSkip(error));
    const failedAfterSkip = (result?.errors?.length ?? 0) > (this.#errorsAtSkip ?? Number.POSITIVE_INFINITY);
    if (failures.length > 0 || failedAfterSkip) this.#withdrawSkip();
    if (failures.length > 0) throw failures.length === 1 ? failures[0] : failures;
  }

  get #skipped(): boolean {
    const result: { state?: string; pending?: boolean } = this.test.result ?? {};
    return result.state === "skip" || result.pending === true;
  }

  #withdrawSkip(): void {
    Object.assign(this.test.result ?? {}, { pending: false, state: "fail" });
  }
}

export function isSkip(error: unknown): boolean {
  return (error as { code?: unknown } | undefined)?.code === "VITEST_PENDING";
}
