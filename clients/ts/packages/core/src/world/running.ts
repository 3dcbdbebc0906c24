/** The worlds that are running, and their snapshots on the way into a chain's specs. */
import { shared } from "../shared.js";
import { concurrentTest } from "./variables.js";

export interface WorldSnapshot {
  world_version: 1;
  definition_sha256: string;
  state: Readonly<Record<string, readonly object[]>>;
  faults_fired?: readonly object[];
  faults_fired_count?: number;
  /** The records that each resource began with, which `changed` needs. */
  initial?: Readonly<Record<string, { id_field: string; records: readonly object[] }>>;
  /** The resources of a world that got no request during a run, with those that may be the test's own. */
  uncalled?: Readonly<Record<string, { variable: string; untimed?: readonly string[]; read_only?: boolean }>>;
}

export interface FaultReport {
  /** Where a fault could have struck, by its label. */
  places: Record<string, object>;
  has_struck: boolean;
}

/** A run begins or ends, or a trace was built. */
type RunEvent = "begin" | "end" | "trace";

export interface RunningWorld {
  /** The concurrent test that started it. Any other world is there for all code. */
  readonly test: object | undefined;
  /** The variables that it has set. */
  readonly variables: readonly string[];
  evidence(): Promise<WorldSnapshot>;
  beginTrial(trials: string): Promise<unknown>;
  note(event: RunEvent): void;
  /** Returns what ends the injection, which still answers after the world has stopped. */
  inject(place: object | undefined): Promise<() => Promise<FaultReport>>;
}

export const EVIDENCE: unique symbol = Symbol.for("attest.worldEvidence");
export const running = shared("runningWorlds", () => new Set<RunningWorld>());
/** What a snapshot with upstream's keys leaves unsaid, and a check has to know. */
export const uncalledIn = shared("uncalledWorlds", () => new WeakMap<object, WorldSnapshot["uncalled"]>());
const awaited = shared("awaitedSnapshots", () => new WeakMap<object, Promise<unknown>>());

export function visibleWorlds(test = concurrentTest()): RunningWorld[] {
  return [...running].filter((world) => world.test === undefined || world.test === test);
}

/** By these, a world tells the agent's requests from the test's own. */
export function tellWorlds(event: RunEvent): void {
  if (running.size > 0) for (const world of visibleWorlds()) world.note(event);
}

/** One snapshot, or a list that the engine reads as one. Undefined if no world is running. */
export function snapshotOfWorlds(): Promise<unknown> | undefined {
  const taken = visibleWorlds().map((world) => world.evidence());
  return taken.length > 1 ? Promise.all(taken) : taken[0];
}

/** A chain is built without waiting, so the spec's `world` is null, which is no evidence, until the snapshot comes. */
export function fillWhenTaken(spec: object, snapshot: Promise<unknown>): void {
  const filling = snapshot.then((world) => Object.assign(spec, { world }));
  filling.catch(() => {}); // the evaluation reports it
  awaited.set(spec, filling);
}

/** What an evaluation of these assertions has to wait for. */
export function snapshotsFor(assertions: readonly { spec?: unknown }[]): Promise<unknown>[] {
  return assertions.flatMap(({ spec }) => awaited.get(spec as object) ?? []);
}
