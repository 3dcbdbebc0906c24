/** Which watch the running code belongs to. */
import { AsyncLocalStorage } from "node:async_hooks";
import { shared } from "../shared.js";
import type { WatchState } from "./state.js";

export const current = shared("currentWatch", () => new AsyncLocalStorage<WatchState | undefined>());
export const openWatches = shared("openWatches", () => new Set<WatchState>());

/** The innermost watch that is still open, around `state` or else around the running code. */
export function owner(state = current.getStore()): WatchState | undefined {
  return state?.chain.find((each) => openWatches.has(each));
}

/** For starting Attest's own processes, which are no part of an agent. */
export function unwatched<T>(work: () => T): T {
  return current.run(undefined, work);
}
