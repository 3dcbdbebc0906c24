/** A simulated JSON REST service for the agent to act on. One `attest world --host` serves all of this thread's. */
import { randomUUID } from "node:crypto";
import type { Loose } from "../adapters/values.js";
import { Connection } from "../engine/connection.js";
import { resolveEngine } from "../engine/discovery.js";
import { spawnEngine } from "../engine/transports.js";
import { lend, ownEnvironment } from "../environment.js";
import { messageOf, WorldError } from "../errors.js";
import { pathOf } from "../files.js";
import { known } from "../options.js";
import type { Undo } from "../patching.js";
import { shared } from "../shared.js";
import { unwatched } from "../watch/context.js";
import { joinInjection } from "./injection.js";
import {
  EVIDENCE,
  type FaultReport,
  type RunningWorld,
  running,
  uncalledIn,
  visibleWorlds,
  type WorldSnapshot,
} from "./running.js";
import { concurrentTest, lendToTest } from "./variables.js";

const TIMEOUT_MS = 30_000;
// Taken before a test can put a fake clock in its place.
const nanoseconds = process.hrtime.bigint;
const now = () => Number(nanoseconds()) / 1e6;

export interface WorldOptions {
  enginePath?: string;
  /** False leaves the variable alone, so copies of one world can run side by side. Give each agent its `baseUrl`. */
  setEnv?: boolean;
}

// By the engine's path.
const hosts = shared("worldHosts", () => new Map<string | undefined, Promise<Connection>>());
const trialNames = shared("worldTrials", () => new WeakMap<object, string>());

export class WorldSession {
  /** The variables that hold its addresses. */
  readonly env: Record<string, string>;
  readonly baseUrl: string;
  /** Serves the same routes as MCP tools, over streamable HTTP. */
  readonly mcpUrl: string;
  readonly #host: Connection;
  readonly #undo: Undo[] = [];
  #final: Promise<WorldSnapshot> | undefined;
  #endInjection: (() => Promise<FaultReport>) | undefined;

  /** Use `startWorld`. */
  constructor(
    host: Connection,
    env: Record<string, string>,
    lent: Record<string, string>,
    test: object | undefined,
    lead: { least: number; most: number },
  ) {
    this.#host = host;
    this.env = env;
    this.baseUrl = Object.values(env)[0] as string;
    this.mcpUrl = `${this.baseUrl}/_attest/mcp`;
    const world: RunningWorld = {
      test,
      variables: Object.keys(lent).filter((name) => name in env),
      evidence: () => this[EVIDENCE](),
      beginTrial: (trials) => this.#ask("begin_trial", { trials }),
      // The server takes these in order, so a later snapshot has them. If the server has failed, that says so too.
      note: (event) => {
        const at = now() + (event === "begin" ? lead.least : lead.most);
        this.#ask("note", { event, at }).catch(() => {});
      },
      inject: async (place) => {
        await this.#ask("inject", { place });
        let report: Promise<FaultReport> | undefined;
        this.#endInjection = () => (report ??= this.#ask("end_injection"));
        return this.#endInjection;
      },
    };
    running.add(world);
    this.#undo.push(() => running.delete(world));
    for (const [name, value] of Object.entries(lent))
      this.#undo.push(test && name in env ? lendToTest(test, name, value) : lend({ [name]: value }));
  }

  /** A snapshot of the records, and of the faults that have fired. Throws WorldError once it has stopped. */
  async state(): Promise<WorldSnapshot> {
    if (this.#final) throw new WorldError("this world has stopped; stop() returns its final snapshot");
    return withoutInitial(await this[EVIDENCE]());
  }

  /** Restores the environment, and returns the final snapshot. It may be called again. */
  async stop(): Promise<WorldSnapshot> {
    for (const undo of this.#undo.splice(0)) undo();
    const stop = () => this.#ask("stop");
    this.#final ??= this.#endInjection?.().then(stop) ?? stop();
    return withoutInitial(await this.#final);
  }

  /** The snapshot for checks, which also says how the world began. */
  [EVIDENCE](): Promise<WorldSnapshot> {
    return this.#final ?? this.#ask("state");
  }

  #ask(method: string, params?: object): Promise<Loose> {
    return ask(this.#host, method, { url: this.baseUrl, ...params });
  }
}

/**
 * Starts the world in this file, and sets its variable until it stops. Throws WorldError for a bad file, or if a
 * running world has set the same variable. Concurrent Vitest tests each see their own value.
 */
export async function startWorld(file: string | URL, options?: WorldOptions): Promise<WorldSession> {
  const { enginePath, setEnv = true } = known(options, "enginePath", "setEnv");
  const [path, test] = [pathOf(file), concurrentTest()];
  const host = await hostFor(enginePath);
  const asked = now();
  const { env, proxy_exemption, problems, clock } = await ask(host, "start", { path });
  // The two usually share a clock. If not, a run is taken to be as long as it may be, so it keeps all its requests.
  const lead = asked <= clock && clock <= now() ? { least: 0, most: 0 } : { least: clock - now(), most: clock - asked };
  if (problems) throw new WorldError(problems);
  const rivals = test ? visibleWorlds(test) : [...running];
  const taken = setEnv && rivals.flatMap(({ variables }) => variables).find((name) => name in env);
  if (taken) {
    await ask(host, "stop", { url: Object.values(env)[0] });
    throw new WorldError(`a running world has set ${taken} already; stop it first, or pass { setEnv: false }`);
  }
  const session = new WorldSession(host, env, { ...(setEnv && env), ...proxy_exemption }, test, lead);
  await joinInjection([...running].at(-1) as RunningWorld); // the one that was just added
  return session;
}

/** For a test runner's integration. Each trial of the same `trials` starts from the worlds as the first found them. */
export async function rewindWorlds(trials: object): Promise<void> {
  const name = trialNames.get(trials) ?? randomUUID();
  trialNames.set(trials, name);
  const test = concurrentTest();
  // A world that concurrent tests share is in use by the others.
  for (const world of [...running]) if (world.test === test) await world.beginTrial(name);
}

/** For a test runner's integration. Trials cannot run at once if they would share a world. */
export const hasWorlds = (): boolean => visibleWorlds().length > 0;

async function hostFor(enginePath: string | undefined): Promise<Connection> {
  const earlier = hosts.get(enginePath);
  const host = await earlier?.catch(() => undefined);
  if (host?.isOpen) return host;
  if (hosts.get(enginePath) === earlier) {
    const start = async () =>
      new Connection(spawnEngine(await resolveEngine(enginePath), ["world", "--host"], ownEnvironment()));
    hosts.set(enginePath, unwatched(start));
  }
  return hosts.get(enginePath) as Promise<Connection>;
}

function ask(host: Connection, method: string, params: object): Promise<Loose> {
  return host.request(method, JSON.stringify(params), TIMEOUT_MS).catch((cause) => {
    throw new WorldError(`the world's server failed: ${messageOf(cause)}`, { cause });
  });
}

function withoutInitial({ initial: _, uncalled, ...snapshot }: WorldSnapshot): WorldSnapshot {
  const copy = structuredClone(snapshot);
  uncalledIn.set(copy, uncalled);
  return copy;
}
