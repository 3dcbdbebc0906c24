/** The engine that a thread's reviews share, with its budget. It starts when first needed, and ends with the thread. */
import { EngineManager } from "../engine/manager.js";
import { shared } from "../shared.js";

export async function ask<T>(method: string, params: object, timeout?: number): Promise<T> {
  const state = shared<{ engine?: Promise<EngineManager>; settings?: string }>("review", () => ({}));
  const own = Object.entries(process.env).filter(([name]) => name.startsWith("ATTEST_") || name.includes("_API_KEY"));
  if (!state.engine || state.settings !== JSON.stringify(own)) {
    const [earlier, engine] = [state.engine, new EngineManager()];
    state.settings = JSON.stringify(own);
    state.engine = engine.start().then(() => engine);
    // The next call tries again.
    state.engine.catch(() => (state.engine = undefined));
    void earlier?.then((old) => old.stop()).catch(() => {});
  }
  return (await (await state.engine).sendRequest(method, params, { timeout })) as T;
}
