// Run with ATTEST_BUDGET_USD=0.005. A call reserves about $0.0002, and costs $0.00028.
import { trials, watch } from "@attest-ai/vitest";
import { it } from "vitest";
import { ask } from "./agent.js";

async function loop() {
  while (await ask("again").catch(() => {}));
}

it("within its budget => passed", () => watch(() => ask("hello"), { maxCostUsd: 0.002 }));

it("the test's budget => failed: the test's budget has", () => watch(loop, { maxCostUsd: 0.002 }).catch(() => {}));

it("the trials' budget => failed: the test's budget has", () =>
  trials(() => watch(loop), { n: 3, minPassRate: 0, budget: { maxCostUsd: 0.002 } }));

it("the run's budget => skipped: budget_exhausted", () => watch(loop).catch(() => {}));

it("the run's budget, in strict mode => failed: was not sent", () => trials(() => watch(loop), { strict: true }));
