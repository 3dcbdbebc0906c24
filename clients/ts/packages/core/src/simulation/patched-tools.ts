/** Mocks that run in place of a tool's function, and record the call. */
import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import type { Loose } from "../adapters/values.js";
import { runningAgent } from "../agent-run.js";
import { AttestError } from "../errors.js";
import { copyEvidence, isPlainObject, isThenable } from "../json.js";
import { known } from "../options.js";
import { wrap } from "../patching.js";
import type { JsonObject, Step } from "../proto.js";
import { stepError } from "../trace-builder.js";
import { concurrentTest } from "../world/variables.js";

type AnyFunction = (...args: Loose[]) => unknown;

export interface PatchOptions {
  /** The steps' name. The default is the member's. */
  name?: string;
  /** False keeps the calls out of the running agent's trace. */
  record?: boolean;
}

export interface PatchedTool {
  readonly calls: Step[];
  restore(): void;
}

/**
 * `mock` as a function to hand to an agent, or to `vi.mock`. Each call becomes a step in `calls`, and in the trace of the
 * running agent. A first argument that is an object is the step's `args`; otherwise they are `{ args: [...] }`.
 */
export function standIn<F extends AnyFunction>(
  name: string,
  mock: F,
  options?: Pick<PatchOptions, "record">,
): F & { calls: Step[] } {
  if (typeof name !== "string" || typeof mock !== "function") throw new TypeError("a stand-in needs a name and a mock");
  const { record = true } = known(options, "record");
  const calls: Step[] = [];
  const call = (...args: unknown[]) => {
    const given = copyEvidence(isPlainObject(args[0]) ? args[0] : { args }, `the args of ${name}`);
    const step: Step = { type: "tool_call", name, args: given as JsonObject };
    calls.push(step);
    const end = record ? runningAgent()?.addPatchedCall(step) : undefined;
    const succeed = (result: unknown) => {
      end?.();
      step.result = copyEvidence(result, `the result of ${name}`) as JsonObject;
      return result;
    };
    const fail = (error: unknown): never => {
      end?.();
      step.error = stepError(error) ?? { type: "error" };
      throw error;
    };
    try {
      const returned = mock(...args);
      return isThenable(returned) ? Promise.resolve(returned).then(succeed, fail) : succeed(returned);
    } catch (error) {
      return fail(error);
    }
  };
  return Object.assign(call as F, { calls });
}

/**
 * Puts a `standIn` in place of `owner[key]` until `restore()`. Concurrent Vitest tests each get their own. A call of
 * `owner[key]` from inside `mock` runs what was there before.
 */
export function patchTool<Owner extends object>(
  owner: Owner,
  key: keyof Owner & string,
  mock: AnyFunction,
  options?: PatchOptions,
): PatchedTool {
  const { name = key, record } = known(options, "name", "record");
  const [real, test] = [owner?.[key], concurrentTest()];
  if (typeof real !== "function") throw new TypeError(`there is no function "${key}" to patch`);
  const { get, writable = true } = Object.getOwnPropertyDescriptor(owner, key) ?? {};
  if (get || !writable || types.isModuleNamespaceObject(owner))
    throw new TypeError(`"${key}" cannot be replaced; for a module's export, pass standIn() to vi.mock`);
  if (typeof mock !== "function") throw new TypeError("a stand-in needs a name and a mock");
  const isAsync = Reflect.get(real, Symbol.toStringTag) === "AsyncFunction";
  // A task may outlive the mock that started it, and is then outside it again.
  const inside = new AsyncLocalStorage<{ isRunning: boolean }>();
  const runMock = (...args: unknown[]) => {
    const state = { isRunning: true };
    const end = () => Object.assign(state, { isRunning: false });
    let returned: unknown;
    try {
      returned = inside.run(state, mock, ...args);
      return isThenable(returned) ? Promise.resolve(returned).finally(end) : returned;
    } finally {
      if (!isThenable(returned)) end();
    }
  };
  const call = standIn(name, isAsync ? async (...args) => runMock(...args) : runMock, { record });
  const restore = wrap(owner, key, (original, ...args) => {
    if (inside.getStore()?.isRunning) return original(...args);
    if (test === undefined || test === concurrentTest()) return call(...args);
    if (concurrentTest()) return original(...args);
    throw new AttestError(`${name} is patched, and was called by code that belongs to none of the concurrent tests`);
  });
  return {
    calls: call.calls,
    restore() {
      restore();
      inside.disable(); // each one that is in use slows every promise
    },
  };
}
