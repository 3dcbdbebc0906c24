/** Fixed-N trials: one test's body, run several times and judged by its pass rate. */
import {
  AgentResult,
  type AssertionResult,
  environmentNumber,
  knownOptions,
  type Outcome,
  printable,
  requireCount,
  requireRange,
  type Verdict,
} from "@attest-ai/core";
import { type Attempt, isSkip, Pass } from "./attempt.js";
import { AttestAssertionError, attend, isStrict } from "./enforce.js";
import type { Caller, TestContextLike } from "./guard.js";
import { rowsOf } from "./record.js";
import { setupOptions } from "./run.js";
import { requireBudget, type TestBudget } from "./spending.js";

export interface TrialsOptions {
  /** The default comes from ATTEST_TRIALS, else 1. */
  n?: number;
  /** The default comes from the global setup or ATTEST_MIN_PASS_RATE, else 1. */
  minPassRate?: number;
  /** For all the trials together. */
  budget?: TestBudget;
  strict?: boolean;
  context?: TestContextLike;
}

interface Trial {
  pass: Pass;
  raised?: { error: unknown };
}

const SHOWN_FAILURES = 3;

/** Runs `body` n times, one after another. Inside it, `evaluate` and `enforce` only record. */
export function trials(body: (trialNumber: number) => unknown, options?: TrialsOptions): Promise<void> {
  if (typeof body !== "function") throw new TypeError("trials() takes the body first, as in trials(body, { n: 5 })");
  return attend(
    options?.context,
    (caller) => runTrials(body, knownOptions(options, "n", "minPassRate", "budget", "strict", "context"), caller),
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
  const budget = requireBudget(options.budget);

  const run: Trial[] = [];
  attempt.trials = { budget, strict: options.strict, hasContext: options.context !== undefined };
  try {
    if (n === 1) {
      await body(1);
      return;
    }
    do run.push(await runTrial(attempt, body, run.length + 1));
    while (run.length < n && !attempt.finished && attempt.spending.remaining(budget).max_cost_usd !== 0);
  } finally {
    attempt.trials = undefined;
  }

  const outcomes = run.map((trial) => outcomeOf(trial, options.strict));
  const count = (outcome: Outcome) => outcomes.filter((each) => each === outcome).length;
  const [passed, evaluated] = [count("pass"), run.length - count("skip")];
  // Strict mode counts these as failed, but the summary says what happened.
  const unproven = run.filter((trial) => outcomeOf(trial, false) === "skip").length;
  replaceRaisedRows(run);
  const summary = [`${passed}/${run.length - unproven} trials passed (${unproven} not evaluated)`];
  if (run.length < n) summary.push(`stopped after ${run.length} of ${n} trials: test budget spent`);
  const earlier = attempt.record.trials ?? { run: 0, summary: [] };
  attempt.record.trials = { run: earlier.run + run.length, summary: [...earlier.summary, ...summary] };
  const batches = run.flatMap(({ pass }) => pass.batches);
  for (const batch of batches) attempt.body.batches.push(batch);

  const rows = rowsOf(batches);
  const raised = run.find((trial) => trial.raised)?.raised;
  if (raised && rows.length === 0) throw raised.error;
  if (unproven === run.length) {
    const reason = rows.length ? verdictOf(rows).skipReason() : `not evaluated: no assertions in ${run.length} trials`;
    if (count("fail") > 0) throw new AttestAssertionError(`strict: ${reason}`);
    caller.skip(reason);
  }
  if (passed / evaluated >= minimum) return;
  const heading = `${passed}/${evaluated} trials passed (pass rate ${(passed / evaluated).toFixed(2)})`;
  const failed = run.filter((_, index) => outcomes[index] === "fail").slice(0, SHOWN_FAILURES);
  const message = [`${heading} below min pass rate ${minimum.toFixed(2)}`, ...failed.map(describe)].join("\n\n");
  throw new AttestAssertionError(message, raised && { cause: raised.error });
}

async function runTrial(attempt: Attempt, body: (trialNumber: number) => unknown, number: number): Promise<Trial> {
  const pass = new Pass(attempt.testId, number);
  const errors: unknown[] = [];
  attempt.pass = pass;
  try {
    await body(number);
  } catch (error) {
    errors.push(error);
  }
  errors.push(...(await pass.evaluations.missedErrors()));
  attempt.pass = attempt.body;
  if (isSkip(errors[0])) throw errors[0];
  if (errors.length > 0) return { pass, raised: { error: errors[0] } };
  for (const [chain, site] of pass.chains) if (!chain.evaluated) attempt.body.chains.set(chain, site);
  pass.chains.clear();
  return { pass };
}

function outcomeOf({ pass, raised }: Trial, strict: boolean | undefined): Outcome {
  if (raised) return "fail";
  const rows = rowsOf(pass.batches);
  const outcomes = pass.enforced.map((each) => each.verdict.outcome({ strict: isStrict(strict ?? each.strict) }));
  if (rows.length > 0 || outcomes.length === 0) outcomes.push(verdictOf(rows).outcome({ strict: isStrict(strict) }));
  return outcomes.includes("fail") ? "fail" : outcomes.includes("skip") ? "skip" : "pass";
}

/** A trial that raised counts against every assertion, so that a crash cannot improve a pass rate. */
function replaceRaisedRows(run: readonly Trial[]): void {
  const seen = new Map(run.flatMap(({ pass }) => rowsOf(pass.batches)).map((row) => [row.assertion_id, row]));
  for (const trial of run.filter(({ raised }) => raised)) {
    const rows = [...seen.values()].map(
      ({ assertion_id, type, layer, spec_hash, scope_id }): AssertionResult => ({
        assertion_id,
        status: "hard_fail",
        score: 0,
        explanation: describe(trial),
        cost: 0,
        duration_ms: 0,
        type,
        layer,
        spec_hash,
        scope_id,
        failure_class: "broken_code",
        trial: trial.pass.trial,
      }),
    );
    trial.pass.batches.splice(0, Number.POSITIVE_INFINITY, { rows });
  }
}

function describe({ pass, raised }: Trial): string {
  if (raised) {
    const { error } = raised;
    const text = error instanceof Error ? `${error.name}: ${error.message}` : `${typeof error}: ${String(error)}`;
    return `trial ${pass.trial} raised ${printable(text.slice(0, 2000))}`;
  }
  const verdict = verdictOf(rowsOf(pass.batches));
  const strictly = verdict.outcome() === "skip" ? `strict: ${verdict.skipReason()}\n` : "";
  return `trial ${pass.trial}: ${strictly}${verdict.renderDiagnostics()}`;
}

// A trial can evaluate many traces, or none, so its verdict has no one trace.
function verdictOf(rows: readonly AssertionResult[]): Verdict {
  return new AgentResult({ trace_id: "", output: {}, steps: [] }, rows);
}
