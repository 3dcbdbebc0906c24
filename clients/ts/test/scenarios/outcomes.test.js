import { attestExpect, config, repeat, resetConfig, scenario } from "@attest-ai/core";
import { attestPlugins, evaluate, inspect, trials, useAttest } from "@attest-ai/vitest";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { failing, modern, passing, soft, trace, unjudged } from "./chains.js";

describe("the outcome table", () => {
  it("all pass => passed", () => evaluate(passing()));
  it("a soft failure => passed", () => evaluate(soft()));
  it("a hard failure => failed: 1 of 1 assertions failed", () => evaluate(failing()));
  it("hard and not evaluated => failed: short_circuited", () => evaluate(failing().passesJudge("Polite?")));
  it("a broken spec => failed: spec_error", () =>
    evaluate(passing().passesJudge("Polite?", { repeat: 0, soft: true })));
  it("not evaluated => skipped: not evaluated: provider_not_configured", (context) =>
    evaluate(unjudged(), { context }));
  it("soft and not evaluated => skipped: not evaluated: missing_evidence ×2 — metadata.cost_usd", (context) =>
    evaluate(soft().costUnder(1).tokensUnder(1), { context }));
  it(`no context => ${modern ? "skipped: provider_not_configured" : "failed: pass the test context"}`, () =>
    evaluate(unjudged()));
  it("strict => failed: strict: not evaluated: provider_not_configured", () => evaluate(unjudged(), { strict: true }));
  it("strict and soft => passed", () => evaluate(soft(), { strict: true }));
  it("ATTEST_STRICT => failed: strict: ", () => {
    vi.stubEnv("ATTEST_STRICT", "1");
    onTestFinished(vi.unstubAllEnvs);
    return evaluate(unjudged());
  });
  it("an empty chain => failed: expect() chain has no assertions", () => evaluate(attestExpect(trace())));
  it("a misspelt option => failed: unknown option", () => evaluate(unjudged(), { stirct: true }));
  it("an expected failure => passed", () => expect(evaluate(failing())).rejects.toThrow("letter"));
  it("inspect never enforces => passed", async () => {
    expect((await inspect(failing())).outcome()).toBe("fail");
    expect((await inspect(unjudged())).passRate).toBeNull();
  });
  it("fake timers => passed", () => {
    vi.useFakeTimers();
    onTestFinished(vi.useRealTimers);
    return evaluate(passing());
  });
});

describe("a forgotten await", () => {
  it("on a failure => failed: 1 of 1 assertions failed", () => void evaluate(failing()));
  it("on a pass => passed", () => void evaluate(passing()));
  it("on a skip => skipped: provider_not_configured", (context) => void evaluate(unjudged(), { context }));
  it("on a failure that settles early => failed: assertions failed", async () => {
    evaluate(failing());
    await evaluate(passing());
  });
  it("on a skip, then a failure of the test's own => failed: mine", async (context) => {
    evaluate(unjudged(), { context });
    await inspect(passing());
    throw new Error("mine");
  });
  it("on a failure, then a skip => failed: assertions failed", (context) => {
    evaluate(failing());
    return evaluate(unjudged(), { context });
  });
});

describe("a skip hides no failure", () => {
  it("of a sibling evaluation => failed: assertions failed", (context) =>
    Promise.all([evaluate(unjudged(), { context }), evaluate(failing())]));
  it("of expect.soft => failed: expected 1 to be 2", (context) => {
    expect.soft(1).toBe(2);
    return evaluate(unjudged(), { context });
  });
});

describe("enforce", () => {
  const { enforce } = useAttest();

  it("a failing round => failed: Trial 2 of 2", async () => {
    const chains = [passing(), failing()];
    enforce(await repeat(2, () => inspect(chains.shift()))());
  });
  it("soft rounds => passed", async () => {
    expect(enforce(await scenario({ maxTurns: 2 }, () => inspect(soft()))()).passed).toBe(true);
  });
  it("simulated rounds => skipped: not evaluated: simulation ×5", async (context) => {
    config({ simulation: true });
    onTestFinished(resetConfig);
    enforce(await repeat(5, () => inspect(unjudged()))(), { context });
  });
});

it("trials with its arguments swapped => failed: takes the body first", () => trials({ n: 2 }, () => {}));

describe("plugins", () => {
  attestPlugins.register("short", {
    name: "short",
    pluginType: "assertion",
    execute: async ({ output }, { config }) =>
      output.message.length <= config.most
        ? { status: "pass", score: 1, explanation: "short enough" }
        : { status: "hard_fail", score: 0, explanation: "too wordy" },
  });

  it("that agree => passed", () => evaluate(passing().plugin("short", { most: 99 })));
  it("that object => failed: too wordy", () => evaluate(passing().plugin("short", { most: 1 })));
  it("that are missing => skipped: missing_evidence", (context) => evaluate(passing().plugin("long"), { context }));
});
