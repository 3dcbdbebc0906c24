/** Upstream's way to replay a named fixture in a test. `watch(agent, { replay: true })` is simpler. */
import {
  egressBlockRequested,
  firstMiss,
  installEgressGuard,
  knownOptions,
  ReplayNotEvaluatedError,
  type ReplayOptions,
  type ReplaySession,
  startReplay,
  uninstallEgressGuard,
} from "@attest-ai/core";
import type { Attempt } from "./attempt.js";
import { isStrict } from "./enforce.js";
import { owner } from "./guard.js";
import { setupOptions } from "./run.js";

export interface UseReplayOptions extends Pick<ReplayOptions, "mode" | "fixturesDir" | "allowUnused"> {
  /** `block` stops this test's own connections to providers. The default comes from ATTEST_EGRESS. */
  egress?: "allow" | "block";
  /** Fails, instead of skipping, on a miss in `auto` mode. The default comes from ATTEST_STRICT. */
  strict?: boolean;
}

/** Points the SDKs' base URL variables at the fixture until the test, or the trial, ends. */
export async function useReplay(name: string, options?: UseReplayOptions): Promise<ReplaySession> {
  const { egress, strict, ...rest } = knownOptions(options, "mode", "fixturesDir", "allowUnused", "egress", "strict");
  const attempt = owner();
  if (!attempt || attempt.finished) throw new Error("useReplay() works only inside a running test");
  if (attempt.trials?.isConcurrent)
    throw new Error("concurrent trials cannot share useReplay()'s variables; use watch(agent, { replay: true })");
  const { cleanups } = attempt.bodyRun;
  if (egressBlockRequested(egress) && installEgressGuard()) cleanups.push(uninstallEgressGuard);
  const starting = startReplay(name, { ...rest, enginePath: setupOptions().enginePath });
  const isStrictHere = isStrict(strict ?? attempt.trials?.strict);
  cleanups.push(() =>
    starting.then((session) => judge(session, attempt, isStrictHere)).catch((it) => attempt.stop(it)),
  );
  return starting;
}

async function judge(session: ReplaySession, attempt: Attempt, strict: boolean): Promise<void> {
  const summary = await session.finish();
  if (!summary) return;
  const { records: _, unused: __, ...counts } = summary;
  const miss = firstMiss(summary);
  attempt.replays.push({ ...counts, miss });
  // A test that failed or skipped by itself has left recordings unused, and its own outcome says more.
  const result = attempt.test.result;
  if (!miss && (result?.state === "fail" || result?.state === "skip")) return;
  try {
    await session.check();
  } catch (error) {
    if (!(error instanceof ReplayNotEvaluatedError) || strict) throw error;
    // After the last trial. If the model did answer, a failure is the agent's own.
    attempt.body.cleanups.push(() => {
      if (result?.state !== "fail" || summary.misses > 0) attempt.skipAfterwards("not evaluated: replay_miss");
    });
  }
}
