/** The outcome table: what a verdict means for the running test. */
import { type Enforceable, environmentFlag } from "@attest-ai/core";
import { CallSite } from "./call-site.js";
import { type Caller, callerOf, type TestContextLike } from "./guard.js";
import { hasSummary } from "./run.js";

export class AttestAssertionError extends Error {
  override name = "AttestAssertionError";
}

export function isStrict(strict: boolean | undefined): boolean {
  return strict ?? environmentFlag("ATTEST_STRICT");
}

/** Fails or skips the running test, or returns the verdict. Inside `trials()` it only records. */
export function enforceOutcome<V extends Enforceable>(verdict: V, strict?: boolean, context?: TestContextLike): V {
  if (typeof verdict?.outcome !== "function") throw new TypeError("enforce() takes a result; is an await missing?");
  enforce(verdict, strict, callerOf(context));
  return verdict;
}

export function enforce(verdict: Enforceable, strict: boolean | undefined, caller: Caller): void {
  if (caller.bodyRun?.trial) {
    const { results, enforced } = caller.bodyRun;
    (results.has(verdict) ? results : enforced).set(verdict, strict);
    return;
  }
  const outcome = verdict.outcome();
  if (outcome === "fail") throw new AttestAssertionError(verdict.renderDiagnostics());
  if (outcome === "pass") return;
  if (isStrict(strict ?? caller.attempt?.trials?.strict))
    throw new AttestAssertionError(`strict: ${verdict.skipReason()}\n${verdict.renderDiagnostics()}`);
  // Without the reporter or the global setup there is no summary, which would give the cause and the remedy.
  if (verdict.notEvaluatedReasons.missing_evidence && !hasSummary()) console.warn(verdict.renderDiagnostics());
  caller.skip(verdict.skipReason() + verdict.skipCause());
}

/** Runs `work` for the calling test, which then answers for its failure, awaited or not. */
export function runForTest<T>(
  context: TestContextLike | undefined,
  work: (caller: Caller) => Promise<T>,
  outstandingOf = (caller: Caller) => caller.bodyRun?.evaluations,
): Promise<T> {
  const site = new CallSite();
  try {
    const caller = callerOf(context);
    const outcome = work(caller).catch((error) => {
      throw error instanceof AttestAssertionError ? site.pointHere(error) : error;
    });
    return outstandingOf(caller)?.watch(outcome) ?? outcome;
  } catch (error) {
    return Promise.reject(error);
  }
}
