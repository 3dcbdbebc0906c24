/**
 * `watch()`: copies an agent's model calls as its HTTP library makes them, and has the engine read them as a trace.
 *
 * While any watch is open, `fetch`, node:http and child processes are hooked. A request finds its watch by async
 * context, and becomes a `Call`: it is answered from the fixture, refused by the budget, or sent while its bytes are
 * copied. A call that cannot be copied is noted as a gap (`unseen.ts`).
 */
import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { environmentNumber } from "../config.js";
import { AttestError, CaptureError, ProtocolError, ReplayError, ReplayMissError } from "../errors.js";
import { known, requireRange } from "../options.js";
import { type Undo, undoAll } from "../patching.js";
import type { JsonObject, Trace } from "../proto.js";
import { FIXTURE_SUFFIX } from "../rules.generated.js";
import { shared } from "../shared.js";
import type { FinishedWatch } from "../wire.generated.js";
import { tellWorlds } from "../world/running.js";
import { keptAnswers } from "./answers.js";
import { watchBlockingChildren } from "./blocking-children.js";
import { Budget, type Prices } from "./budget.js";
import { watchChildren } from "./children.js";
import { current, openWatches, owner } from "./context.js";
import { type RecordMode, readFixture, recordMode, secrets, writeFixture } from "./fixture-file.js";
import { findHost, type WatchHost } from "./host.js";
import { listener, startListener } from "./listener.js";
import { hookDispatchers, watchFetch } from "./over-fetch.js";
import { watchHttp } from "./over-http.js";
import { lendPlaceholderKeys } from "./placeholder-keys.js";
import { WatchState } from "./state.js";
import { watchForUnseen } from "./unseen.js";

const RERECORD = "record it with ATTEST_RECORD=all";
const RECORD_MISSING = "record it with ATTEST_RECORD=once and commit it, or rename the file of a test that was renamed";

export interface WatchOptions {
  /**
   * Records the model calls once, and answers them from that fixture afterwards. `true` names the fixture after the
   * test, a string names it yourself, and a `file:` URL or a path that ends in `.attest.json` is the file itself.
   */
  replay?: boolean | string | URL;
  /** Lets a replay pass although the agent never asked for one of its recordings. */
  allowUnused?: boolean;
  /** Stops the agent before a model call that could take the test past this many US dollars. */
  maxCostUsd?: number;
  /** For reserving calls to a model whose price is not known. */
  prices?: Prices;
  /** Names the root agent in the trace. */
  agentId?: string;
  /** RE2. A tool's result that matches marks its call as failed. */
  errorPattern?: string;
}

/** What `attestExpect` takes. */
export interface WatchedRun<T> {
  readonly trace: Trace;
  /** What the agent returned. */
  readonly value: T;
}

interface Fixture {
  path: string;
  mode: RecordMode;
  answers: JsonObject;
}

const hooks = shared<{ undo?: Undo }>("watchHooks", () => ({}));

/** Runs `agent`, and makes a trace of the model calls that it and its child processes make until it has finished. */
export function watch<T>(agent: () => T, options?: WatchOptions): Promise<WatchedRun<Awaited<T>>> {
  if (typeof agent !== "function") throw new TypeError("watch() takes a function, as in watch(() => myAgent(text))");
  const given = known(options, "replay", "allowUnused", "maxCostUsd", "prices", "agentId", "errorPattern");
  if (given.maxCostUsd !== undefined) requireRange("maxCostUsd", given.maxCostUsd, 0);
  for (const side of given.prices ? (["input", "output"] as const) : [])
    requireRange(`prices.${side}`, given.prices?.[side] as number, 0);
  const state = new WatchState(findHost(), owner());
  const watching = run(agent, given, state);
  state.host.abandonAtEnd(watching, () => {
    watching.catch(() => {});
    state.stop(new AttestError("a watch was still open when its test ended; is an await missing?"));
    leave(state);
  });
  return watching;
}

async function run<T>(agent: () => T, options: WatchOptions, state: WatchState): Promise<WatchedRun<Awaited<T>>> {
  const { host } = state;
  const stopAndThrow = (error: unknown) => {
    if (error instanceof ReplayError) state.stop(error);
    throw error;
  };
  let isKept = false;
  try {
    const fixture = options.replay ? await openFixture(state, options).catch(stopAndThrow) : undefined;
    state.budget = budgetOf(state, options);
    if (!listener.port) await startListener();
    const returnKeys = lendPlaceholderKeys(fixture && state.mode === "replay" ? [fixture.path] : []);
    const [outcome] = await Promise.allSettled([whileOpen(state, agent).finally(returnKeys)]);
    await state.budget?.settled();

    const unfinished = outcome.status === "rejected" || state.error !== undefined;
    const params = { unfinished, agent_id: options.agentId, error_pattern: options.errorPattern };
    const finished: FinishedWatch = unfinished && !fixture ? {} : await state.finish(params);
    if (finished.replay) host.count(finished.replay);
    if (finished.problem) state.stop(new (state.mode === "record" ? CaptureError : ReplayMissError)(finished.problem));
    if (state.error) {
      if (outcome.status === "rejected" && outcome.reason !== state.error) state.error.cause ??= outcome.reason;
      host.raise(state.error);
    }
    if (outcome.status === "rejected") throw outcome.reason;
    if (fixture) isKept = keepFixture(state, fixture, finished);
    return { trace: finished.trace as Trace, value: outcome.value };
  } finally {
    if (!isKept) state.close();
  }
}

async function whileOpen<T>(state: WatchState, agent: () => T): Promise<Awaited<T>> {
  if (state.error) throw state.error;
  openWatches.add(state);
  hooks.undo ??= undoAll(
    [watchFetch, watchHttp, watchChildren, watchBlockingChildren, watchForUnseen].flatMap((it) => it()),
  );
  hookDispatchers();
  tellWorlds("begin");
  try {
    return await current.run(state, agent);
  } finally {
    tellWorlds("end");
    leave(state);
  }
}

function leave(state: WatchState): void {
  for (const cutShort of state.openCalls) cutShort();
  openWatches.delete(state);
  if (openWatches.size > 0) return;
  hooks.undo?.();
  hooks.undo = undefined;
}

function budgetOf({ host, client, id, chain, replayer }: WatchState, options: WatchOptions): Budget | undefined {
  const outer = chain[1]?.budget;
  const own = options.maxCostUsd === undefined ? [] : [{ max_cost_usd: options.maxCostUsd }];
  const limits = [...(outer?.limits ?? host.budgets), ...own].filter((it) => it.max_cost_usd !== undefined);
  if (replayer || (limits.length === 0 && environmentNumber("ATTEST_BUDGET_USD") === undefined)) return undefined;
  return new Budget(outer?.host ?? host, client, id, limits, options.prices ?? outer?.prices);
}

async function openFixture(state: WatchState, { replay, allowUnused }: WatchOptions): Promise<Fixture> {
  if (state.chain.some(({ mode }) => mode !== "live"))
    throw new ReplayError("a watch inside one that has a fixture cannot have its own; the outer one holds its calls");
  const [path, mode] = [pathOf(replay, state.host), recordMode()];
  state.host.opened(path);
  let fixture: string | undefined;
  try {
    fixture = readFixture(path);
  } catch (error) {
    if (mode !== "all") throw error;
  }
  if (mode === "none" && !fixture)
    throw new ReplayMissError(`replay miss: there is no fixture at ${path}; ${RECORD_MISSING}`);
  state.mode = mode === "all" || !fixture ? "record" : "replay";
  const name = basename(path, FIXTURE_SUFFIX);
  const params = { name, fixture, rerecord: RERECORD, allow_unused: allowUnused };
  const { answers } = await state.start({ ...params, secrets: secrets(state.mode === "record") }).catch((error) => {
    if (!(error instanceof ProtocolError)) throw error;
    throw new ReplayError(`cannot use ${path}: ${error.data?.detail ?? error.message}`);
  });
  return { path, mode, answers };
}

function pathOf(replay: WatchOptions["replay"], host: WatchHost): string {
  if (typeof replay === "object") return fileURLToPath(replay);
  if (typeof replay !== "string") return host.fixturePath(undefined);
  return replay.endsWith(FIXTURE_SUFFIX) ? resolve(replay) : host.fixturePath(replay);
}

/** Returns whether the engine still needs the watch, to add answers to its fixture. */
function keepFixture(state: WatchState, { path, mode, answers }: Fixture, finished: FinishedWatch): boolean {
  if (finished.fixture) writeFixture(path, finished.fixture);
  let isOpen = mode !== "none";
  keptAnswers.set(state.id, {
    answers,
    isClosed: mode === "none",
    async keep(more, unanswered) {
      if (unanswered > 0) {
        const problem = `${basename(path)} holds no answer for ${unanswered} judge or embedding checks`;
        const error = new ReplayMissError(`replay miss: ${problem}; add them with ATTEST_RECORD=once`);
        state.host.stop(error);
        throw error;
      }
      Object.assign(answers, more);
      if (!more || !isOpen) return;
      const { fixture } = (await state.request("finish_watch", { answers: more })) as FinishedWatch;
      if (fixture) writeFixture(path, fixture);
    },
  });
  if (isOpen) {
    state.host.atEnd(() => {
      isOpen = false;
      state.close();
    });
  }
  return isOpen;
}
