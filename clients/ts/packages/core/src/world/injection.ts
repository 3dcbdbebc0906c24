/** One run's injected fault. Each world that the run can see joins it, and says where else a fault could strike. */
import { shared } from "../shared.js";
import { type FaultReport, type RunningWorld, running } from "./running.js";
import { concurrentTest } from "./variables.js";

interface Injection {
  place: object | undefined;
  /** Each ends the injection in one world. */
  endings: (() => Promise<FaultReport>)[];
}

// By the concurrent test, if it is one.
const injections = shared("faultInjections", () => new Map<object | undefined, Injection>());

export async function joinInjection(world: RunningWorld): Promise<void> {
  const injection = injections.get(world.test);
  injection?.endings.push(await world.inject(injection.place));
}

/** For a test runner's integration. `place` is one of an earlier report's, and `work` does not throw. */
export async function withFault<T>(place: object | undefined, work: () => Promise<T>): Promise<[T, FaultReport]> {
  const [test, injection] = [concurrentTest(), { place, endings: [] } as Injection];
  injections.set(test, injection);
  try {
    // A world that concurrent tests share is in use by the others.
    for (const world of [...running]) if (world.test === test) await joinInjection(world);
    const value = await work();
    const reports = await Promise.all(injection.endings.map((end) => end()));
    const places = Object.assign({}, ...reports.map((report) => report.places));
    return [value, { places, has_struck: reports.some((report) => report.has_struck) }];
  } finally {
    if (injections.get(test) === injection) injections.delete(test);
  }
}
