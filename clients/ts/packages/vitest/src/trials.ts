/** Fixed-N trials: one test's body, run several times and judged by its pass rate. */
import {
  type Enforceable,
  environmentNumber,
  hasWorlds,
  knownOptions,
  requireCount,
  requireRange,
  rewindWorlds,
  type Wire,
} from "@attest-ai/core";
import { type Attempt, BodyRun, isSkip } from "./attempt.js";
import { type TestBudget, wireBudget } from "./budget.js";
import { AttestAssertionError, isStrict, runForTest } from "./enforce.js";
import { workerFixture } from "./fixture.js";
import type { Caller, TestContextLike } from "./guard.js";
import { setupOptions } from "./run.js";

export interface TrialsOptions {
  /** The default comes from ATTEST_TRIALS, else 1. */
  n?: number;
  /** The default comes from the global setup or ATTEST_MIN_PASS_RATE, else 1. */
  minPassRate?: number;
  /** For all the trials together. */
  budget?: TestBudget;
  /** How many trials run at once. The default is 1. */
  concurrency?: number;
  strict?: boolean;
  context?: TestContextLike;
}

export interface Trial {
  bodyRun: BodyRun;
  raised?: { error: unknown };
}

/** Runs `body` n times. Inside it, `evaluate` and `enforce` only record. */
export function trials(body: (trialNumber: number) => unknown, options?: TrialsOptions): Promise<void> {
  if (typeof body !== "function") throw new TypeError("trials() takes the body first, as in trials(body, { n: 5 })");
  return runForTest(
    options?.context,
    (caller) =>
      runTrials(body, knownOptions(options, "n", "minPassRate", "budget", "concurrency", "strict", "context"), caller),
    (caller) => caller.attempt?.trialRuns,
  );
}

async function runTrials(
  body: (trialNumber: number) => unknown,
  options: TrialsOptions,
  caller: Caller,
): Promise<void> {
  const { attempt } = caller;
  if (!attempt) throw new Error("trials() works only inside a running test");
  if (attempt.trials) throw new Error("trials() cannot run inside, or beside, other trials of the same test");
  const n = requireCount("the number of trials", options.n ?? environmentNumber("ATTEST_TRIALS") ?? 1);
  const minimum = options.minPassRate ?? setupOptions().minPassRate ?? environmentNumber("ATTEST_MIN_PASS_RATE") ?? 1;
  requireRange("the minimum pass rate", minimum, 0, 1);
  const budget = wireBudget(options.budget);
  // Each trial starts from the same world, so none can share it.
  const atOnce = Math.min(hasWorlds() ? 1 : n, requireCount("concurrency", options.concurrency ?? 1));

  const run: Trial[] = [];
  attempt.budgetSpent = false;
  attempt.trials = {
    budget,
    strict: options.strict,
    hasContext: options.context !== undefined,
    isConcurrent: atOnce > 1,
  };
  try {
    if (n === 1) {
      await body(1);
      return;
    }
    do {
      // A cost that is known only afterwards would pass the cap once for each trial that is under way.
      const waits = budget?.max_cost_usd !== undefined && (run.length === 0 || attempt.hasUnreservedCost);
      await rewindWorlds(attempt.trials);
      const length = waits ? 1 : Math.min(atOnce, n - run.length);
      const bodyRuns = Array.from({ length }, (_, index) => new BodyRun(attempt.testId, run.length + index + 1));
      const ended = await Promise.all(
        bodyRuns.map((bodyRun) => attempt.inTrial(bodyRun, length === 1, () => runTrial(attempt, body, bodyRun))),
      );
      const skipped = ended.find(({ raised }) => isSkip(raised?.error));
      if (skipped) throw skipped.raised?.error;
      run.push(...ended);
    } while (run.length < n && !attempt.finished && !attempt.budgetSpent);
  } finally {
    attempt.trials = undefined;
  }

  const params: Wire.TrialsParams = {
    trials: run.map((trial) => wireTrial(trial, options.strict)),
    planned: n,
    min_pass_rate: minimum,
    strict: isStrict(options.strict),
  };
  await conclude(attempt, caller, run, "judge_trials", params);
}

export function wireTrial(trial: Trial, strict: boolean | undefined): Wire.Trial {
  return { results: resultsOf(trial.bodyRun, strict), error: errorOf(trial) };
}

/** Records the trials, and ends the test as the engine's `method` judges them. */
export async function conclude(
  attempt: Attempt,
  caller: Caller,
  run: Trial[],
  method: string,
  params: object,
): Promise<void> {
  const recorded: Wire.RecordedTrials = {
    trials: run.map((it) => ({ batches: it.bodyRun.batches, error: errorOf(it) })),
  };
  attempt.recordedTrials.push(recorded);
  const client = attempt.client ?? workerFixture.client;
  const { outcome, message, summary } = (await client.sendRequest(method, params)) as Wire.TrialsVerdict;
  recorded.summary = summary;
  const raised = run.find((trial) => trial.raised)?.raised;
  if (outcome === "raise") throw raised?.error;
  if (outcome === "skip") caller.skip(message);
  if (outcome === "fail") throw new AttestAssertionError(message, raised && { cause: raised.error });
}

export async function runTrial(
  attempt: Attempt,
  body: (trialNumber: number) => unknown,
  bodyRun: BodyRun,
): Promise<Trial> {
  const errors: unknown[] = [];
  try {
    await body(bodyRun.trial ?? 1);
  } catch (error) {
    errors.push(error);
  }
  errors.push(...(await bodyRun.evaluations.missedErrors()));
  await bodyRun.end();
  if (errors.length > 0) return { bodyRun, raised: { error: errors[0] } };
  for (const [chain, site] of bodyRun.chains) if (!chain.evaluated) attempt.body.chains.set(chain, site);
  bodyRun.chains.clear();
  return { bodyRun };
}

function resultsOf({ results, enforced }: BodyRun, strictForAll: boolean | undefined): Wire.TrialResult[] {
  const describe = ([verdict, strict]: [Enforceable, boolean | undefined], withDetails: boolean): Wire.TrialResult => {
    const outcome = verdict.outcome();
    const shown = withDetails &&
      outcome !== "pass" && {
        reasons: verdict.notEvaluatedReasons,
        diagnostics: verdict.renderDiagnostics(),
        skip_cause: verdict.skipCause(),
      };
    return { outcome, strict: strictForAll ?? strict, ...shown };
  };
  // A verdict of `repeat` is made of results that are here already, and their reasons must count once.
  return [...[...results].map((it) => describe(it, true)), ...[...enforced].map((it) => describe(it, !results.size))];
}

function errorOf({ raised }: Trial): string | undefined {
  if (!raised) return undefined;
  const { error } = raised;
  const text = error instanceof Error ? `${error.name}: ${error.message}` : `${typeof error}: ${String(error)}`;
  return text.slice(0, 2000);
}
