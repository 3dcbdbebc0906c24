/** Ties each `watch()` to the test that it runs in: its engine, its budget, its fixture and its outcome. */
import { join } from "node:path";
import {
  type AttestClient,
  AttestError,
  BudgetExceededError,
  egressBlockRequested,
  hostWatches,
  installEgressGuard,
  lendPlaceholderKeys,
  WatchHost,
  type Wire,
} from "@attest-ai/core";
import type { Attempt, BodyRun } from "./attempt.js";
import { isStrict } from "./enforce.js";
import { chargesOfSuite, workerFixture } from "./fixture.js";
import { fileName, fixturesIn, folderOf, SHARED_STEM, stemOf } from "./fixture-names.js";
import { owner } from "./guard.js";
import type { Meta } from "./record.js";
import { worker } from "./worker.js";

export async function installWatching(): Promise<void> {
  if (egressBlockRequested()) installEgressGuard();
  hostWatches(() => {
    const attempt = owner();
    return attempt ? new TestHost(attempt, attempt.bodyRun) : new HookHost([], chargesOfSuite());
  });
  // Now, because an agent's module may build its SDK client when it is imported.
  const file = worker()?.filepath;
  if (!file || process.env.ATTEST_RECORD?.trim().toLowerCase() === "all") return;
  const fixtures = fixturesIn(folderOf(file));
  if (fixtures.length > 0) (await import("vitest")).afterAll(lendPlaceholderKeys(fixtures));
}

/** For a watch outside any test, as in `beforeAll`. */
class HookHost extends WatchHost {
  override get client(): AttestClient {
    return workerFixture.client;
  }

  override fixturePath(label: string | undefined): string {
    if (!label) throw new AttestError('outside a test, name the fixture: watch(agent, { replay: "refund" })');
    return join(folderOf(worker()?.filepath ?? ""), fileName(SHARED_STEM, label, 1, 1));
  }
}

class TestHost extends HookHost {
  constructor(
    private readonly attempt: Attempt,
    private readonly bodyRun: BodyRun,
  ) {
    super(attempt.trials?.budget ? [attempt.trials.budget] : [], attempt.charges);
  }

  override fixturePath(label: string | undefined): string {
    const { test, fixtureCounts } = this.attempt;
    const nameOf = (number: number) =>
      fileName(stemOf(test), label, number, this.bodyRun.trial ?? 1, this.bodyRun.fault);
    const number = (fixtureCounts.get(nameOf(1)) ?? 0) + 1;
    fixtureCounts.set(nameOf(1), number);
    return join(folderOf(test.file.filepath), nameOf(number));
  }

  override opened(path: string): void {
    const meta = this.attempt.test.meta as Meta;
    meta.attestFixtures = [...(meta.attestFixtures ?? []), path];
  }

  override spend<T>(work: () => Promise<T>): Promise<T> {
    return this.attempt.schedule(true, work);
  }

  override count(use: Wire.ReplayUse): void {
    this.attempt.replays.push(use);
  }

  override stop(error: AttestError): void {
    if (error instanceof BudgetExceededError) this.attempt.budgetSpent = true;
    if (!this.#onlySkips(error)) this.attempt.stop(error);
  }

  override raise(error: AttestError): never {
    if (this.#onlySkips(error)) this.attempt.skip(`not evaluated: budget_exhausted: ${error.message}`);
    throw error;
  }

  override atEnd(release: () => void): void {
    this.bodyRun.cleanups.push(release);
  }

  override abandonAtEnd(watching: Promise<unknown>, abandon: () => void): void {
    let isOver = false;
    const note = () => {
      isOver = true;
    };
    watching.then(note, note);
    this.atEnd(() => isOver || abandon());
  }

  #onlySkips(error: AttestError): boolean {
    return error instanceof BudgetExceededError && error.isRun && !isStrict(this.attempt.trials?.strict);
  }
}
