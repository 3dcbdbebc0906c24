import { attestExpect } from "@attest-ai/core";
import { evaluate, inspect, trials, useAttest } from "@attest-ai/vitest";
import { expect, it, onTestFinished, vi } from "vitest";
import { failing, passing, soft, trace, UNEVALUATED, unjudged } from "./chains.js";

const flaky = (bad) => (trial) => evaluate(trial === 2 ? bad() : passing());

function crash() {
  throw new RangeError("boom");
}

it("one plain run => failed: Attest diagnostic", () => trials(() => evaluate(failing())));
it("steady => passed", () => trials(flaky(soft), { n: 3 }));
it("flaky => failed: 3/4 trials passed (pass rate 0.75) below min pass rate 1.00", () =>
  trials(flaky(failing), { n: 4 }));
it("flaky, within the minimum => passed", () => trials(flaky(failing), { n: 4, minPassRate: 0.75 }));
it("from the environment => failed: 1/2 trials passed (pass rate 0.50) below min pass rate 0.60", () => {
  vi.stubEnv("ATTEST_TRIALS", "2").stubEnv("ATTEST_MIN_PASS_RATE", "0.6");
  onTestFinished(vi.unstubAllEnvs);
  return trials(flaky(failing));
});
it("partly evaluated => passed", () => trials(flaky(unjudged), { n: 3 }));
it("partly evaluated, and strict => failed: 2/3 trials passed", () => trials(flaky(unjudged), { n: 3, strict: true }));
it("never evaluated => skipped: not evaluated: provider_not_configured ×2", (context) =>
  trials(() => evaluate(unjudged()), { n: 2, context }));
it("never evaluated, and strict => failed: strict: not evaluated", () =>
  trials(() => evaluate(unjudged()), { n: 2, strict: true, minPassRate: 0 }));
it("no assertions => skipped: not evaluated: no assertions in 2 trials", (context) =>
  trials(() => {}, { n: 2, context }));
it("one crash => failed: trial 2 raised RangeError: boom", () => trials(flaky(crash), { n: 3 }));
it("one crash after building a chain => passed", () =>
  trials(
    flaky(() => passing() && crash()),
    { n: 2, minPassRate: 0.5 },
  ));
it("only crashes => failed: boom", () => trials(crash, { n: 2, minPassRate: 0 }));
it("enforce only records => passed", () =>
  trials(async (trial) => useAttest().enforce(await inspect(trial === 1 ? failing() : passing())), {
    n: 2,
    minPassRate: 0.5,
  }));
it("a skip ends the test => skipped", (context) => trials(() => context.skip(), { n: 2 }));
it(`a chain left alone => ${UNEVALUATED}`, () =>
  trials((trial) => (trial === 1 ? passing() : evaluate(passing())), { n: 2 }));
it("a forgotten await inside => failed: 0/2 trials passed", () => trials(() => void evaluate(failing()), { n: 2 }));
it("a forgotten await outside => failed: 1/2 trials passed", () => void trials(flaky(failing), { n: 2 }));
it("zero => failed: at least 1", () => trials(flaky(failing), { n: 0 }));
it.concurrent("concurrent => passed", (context) => trials(flaky(soft), { n: 2, context }));
it("a spent budget => passed", async () => {
  const body = vi.fn(() => evaluate(attestExpect(trace({ cost_usd: 0.5 })).outputContains("parcel")));
  await trials(body, { n: 5, budget: { maxCostUsd: 1 } });
  expect(body).toHaveBeenCalledTimes(2);
});
it("a budget that ten trials spend to the cent => passed", async () => {
  const body = vi.fn(() => evaluate(attestExpect(trace({ cost_usd: 0.1 })).outputContains("parcel")));
  await trials(body, { n: 20, budget: { maxCostUsd: 1 } });
  expect(body).toHaveBeenCalledTimes(10);
});
it("a restarted engine brings no fresh budget => passed", async () => {
  const body = vi.fn(async () => {
    await evaluate(attestExpect(trace({ cost_usd: 0.5 })).outputContains("parcel"));
    await useAttest().client.engine.restart();
  });
  await trials(body, { n: 5, budget: { maxCostUsd: 1 } });
  expect(body).toHaveBeenCalledTimes(2);
});
