import { AsyncLocalStorage } from "node:async_hooks";
import { isPlainObject, isThenable } from "../json.js";
import type { JsonObject } from "../proto.js";
import { shared } from "../shared.js";

export type MockTool = (args: JsonObject) => unknown;

const activeMocks = shared("activeMocks", () => new AsyncLocalStorage<ReadonlyMap<string, MockTool>>());

export class MockToolRegistry {
  readonly #mocks = new Map<string, MockTool>();

  register(name: string, fn: MockTool): this {
    this.#mocks.set(name, fn);
    return this;
  }

  /** Inside `fn`, `addToolCall` takes its result from the mock of that name. An outer registry's mocks stay on. */
  run<T>(fn: () => T): T {
    return activeMocks.run(new Map([...(activeMocks.getStore() ?? []), ...this.#mocks]), fn);
  }
}

/** Only tags the function with the tool's name. */
export function mockTool<F extends MockTool>(name: string, fn: F): F & { mockToolName: string } {
  return Object.assign(fn, { mockToolName: name });
}

export function mockedResult(name: string, args: JsonObject): JsonObject | undefined {
  const result = activeMocks.getStore()?.get(name)?.(args);
  if (isThenable(result)) throw new TypeError(`the mock of tool "${name}" must be synchronous`);
  return isPlainObject(result) ? result : undefined;
}
