// What `submit` costs the application: npx vitest bench --run --config test/adapters/vitest.config.js
import { bench, describe } from "vitest";
import { ContinuousEvalRunner } from "../../packages/core/src/index.ts";

describe.each([1, 10, 1000])("a trace of %i steps", (length) => {
  const steps = Array.from({ length }, (_, n) => ({ type: "tool_call", name: "lookup", args: { order: `A${n}` } }));
  const trace = { trace_id: "t", steps, output: { message: "In Lyon" } };
  // The worker runs in a later turn of the event loop, so a runner that is not started costs its caller the same.
  const runner = new ContinuousEvalRunner(undefined, [], { maxSize: 2 ** 30 });
  bench("submit", () => void runner.submit(trace));
  bench("JSON.stringify", () => void JSON.stringify(trace));
});
