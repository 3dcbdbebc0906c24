/** What a watch needs from the test runner. This class serves where there is none. */
import { AttestClient } from "../engine/client.js";
import { EngineManager } from "../engine/manager.js";
import { AttestError } from "../errors.js";
import { shared } from "../shared.js";
import type { BatchBudget, Charge, ReplayUse } from "../wire.generated.js";

// Outside a test nothing says when a run's last check is over, so only the latest runs can still keep new answers.
const KEPT_RUNS = 64;

interface Hosting {
  find?: () => WatchHost | undefined;
  client?: AttestClient;
  releases: (() => void)[];
}

const hosting = shared<Hosting>("watchHosting", () => ({ releases: [] }));

export class WatchHost {
  #latest: Promise<unknown> = Promise.resolve();

  constructor(
    /** The test's, against which the agent's calls are reserved. */
    readonly budgets: BatchBudget[] = [],
    readonly charges: Charge[] = [],
  ) {}

  /** It starts on first use, and does not keep Node alive. */
  get client(): AttestClient {
    if (!hosting.client) {
      hosting.client = new AttestClient(new EngineManager());
      // Each request that waits for the start reports its failure.
      hosting.client.engine.start().catch(() => {});
    }
    return hosting.client;
  }

  fixturePath(_label: string | undefined): string {
    throw new AttestError(
      'outside a test of @attest-ai/vitest, give the file: watch(agent, { replay: "refund.attest.json" })',
    );
  }

  /** Notes that a fixture is in use. */
  opened(_path: string): void {}

  /** Runs `work` when nothing else of the test is spending money. */
  spend<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#latest.then(work);
    this.#latest = done.catch(() => {});
    return done;
  }

  /** Notes a finished replay or recording. */
  count(_use: ReplayUse): void {}

  /** Notes that the test must not pass, whoever catches this error. */
  stop(_error: AttestError): void {}

  /** Ends the watch with an error that `stop` was given. */
  raise(error: AttestError): never {
    throw error;
  }

  /** Calls `release` when no more checks will be evaluated on the run. */
  atEnd(release: () => void): void {
    if (hosting.releases.push(release) > KEPT_RUNS) hosting.releases.shift()?.();
  }

  /** The runner calls `abandon` if the test ends before the watch does. */
  abandonAtEnd(_watching: Promise<unknown>, _abandon: () => void): void {}
}

/** For a test runner's integration. `find` gives the host of the calling test. */
export function hostWatches(find: () => WatchHost | undefined): void {
  hosting.find = find;
}

export function findHost(): WatchHost {
  return hosting.find?.() ?? new WatchHost();
}
