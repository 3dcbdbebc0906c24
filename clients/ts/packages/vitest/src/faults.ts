/** A test's body, run once as it is, and then once for each fault that could have struck its worlds. */
import { knownOptions, rewindWorlds, type Wire, withFault } from "@attest-ai/core";
import { isApproving } from "./approvals.js";
import { BodyRun, isSkip } from "./attempt.js";
import { wireBudget } from "./budget.js";
import { isStrict, runForTest } from "./enforce.js";
import type { Caller } from "./guard.js";
import { conclude, runTrial, type Trial, type TrialsOptions, wireTrial } from "./trials.js";

export type FaultsOptions = Pick<TrialsOptions, "budget" | "strict" | "context">;

/** Fails with the faults that break a rule. Inside `body`, `evaluate` and `enforce` only record. */
export function faults(body: () => unknown, options?: FaultsOptions): Promise<void> {
  if (typeof body !== "function") throw new TypeError("faults() takes the body first, as in faults(body)");
  return runForTest(
    options?.context,
    (caller) => runFaults(body, knownOptions(options, "budget", "strict", "context"), caller),
    (caller) => caller.attempt?.trialRuns,
  );
}

async function runFaults(body: () => unknown, options: FaultsOptions, caller: Caller): Promise<void> {
  const { attempt } = caller;
  if (!attempt) throw new Error("faults() works only inside a running test");
  if (attempt.trials) throw new Error("faults() cannot run inside, or beside, trials or faults of the same test");
  const { strict, context } = options;
  const round = { budget: wireBudget(options.budget), strict, hasContext: context !== undefined };
  const [trials, runs] = [[] as Trial[], [] as Wire.FaultRun[]];

  const run = async (fault: string, place?: object) => {
    await rewindWorlds(round);
    const bodyRun = new BodyRun(attempt.testId, runs.length + 1, fault);
    const [trial, report] = await withFault(place, () =>
      attempt.inTrial(bodyRun, true, () => runTrial(attempt, body, bodyRun)),
    );
    if (isSkip(trial.raised?.error)) throw trial.raised?.error;
    trials.push(trial);
    runs.push({ trial: wireTrial(trial, strict), fault, has_struck: report.has_struck });
    return Object.entries(report.places);
  };

  attempt.budgetSpent = false;
  attempt.trials = round;
  let places: [string, object][];
  try {
    places = await run("");
    // A run with a fault is never the one to approve.
    if (isApproving()) places = [];
    const passed = runs.every(({ trial }) => !trial.error && trial.results.every((it) => it.outcome === "pass"));
    for (const [label, place] of passed ? places : [])
      if (!attempt.finished && !attempt.budgetSpent) await run(label, place);
  } finally {
    attempt.trials = undefined;
  }
  const params: Wire.FaultRunsParams = {
    runs,
    places: places.length,
    is_required: !isApproving(),
    strict: isStrict(strict),
  };
  await conclude(attempt, caller, trials, "judge_faults", params);
}
