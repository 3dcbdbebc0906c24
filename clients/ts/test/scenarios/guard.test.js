import { attestExpect } from "@attest-ai/core";
import { evaluate, inspect } from "@attest-ai/vitest";
import { afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { meetingOf, modern, passing, trace, UNBOUND, UNEVALUATED, unjudged } from "./chains.js";

const builtAtImport = passing();

describe("a chain", () => {
  beforeAll(() => void passing());

  it("built outside any test => passed", () => {});
  it(`left alone => ${UNEVALUATED}`, () => void passing());
  it(`left empty => ${UNEVALUATED}`, () => void attestExpect(trace()));
  it("and another => failed: 2 expect() chains built but never evaluated", () => void [passing(), passing()]);
  it("inspected => passed", () => inspect(unjudged()));
  it("in a skipped test => skipped", ({ skip }) => {
    passing();
    skip();
  });
  it(`inspected, then reopened => ${UNEVALUATED}`, async () => {
    const chain = passing();
    await inspect(chain);
    chain.outputContains("sent");
  });
  it(`reopened => ${UNEVALUATED}`, async () => {
    const chain = passing();
    await evaluate(chain);
    chain.outputContains("sent");
  });
  it(`extended while it is evaluated => ${UNEVALUATED}`, async () => {
    const chain = passing();
    const evaluation = evaluate(chain);
    chain.outputContains("sent");
    expect((await evaluation).passCount).toBe(1);
  });
  it("evaluated again keeps its ids => passed", async () => {
    const chain = passing();
    await evaluate(chain);
    const first = chain.assertions[0].assertion_id;
    const { assertionResults } = await evaluate(chain.outputContains("parcel"));
    expect(assertionResults.map((row) => row.assertion_id === first)).toEqual([true, false]);
  });
  it(`shared, and extended here => ${UNEVALUATED}`, () => void builtAtImport.outputContains("sent"));
  it("shared, and only read here => passed", () => expect(builtAtImport.evaluated).toBe(false));

  const ids = [];
  it("in a retried test starts afresh => passed", { retry: 1 }, async () => {
    ids.push((await evaluate(passing())).assertionResults[0].assertion_id);
    if (ids.length === 1) passing();
    else expect(ids[1]).toBe(ids[0]);
  });
});

describe.each([beforeEach, afterEach])("a hook's chain", (hook) => {
  hook(() => void passing());
  it(`belongs to its test => ${UNEVALUATED}`, () => {});
});

describe("a fixture's chain", () => {
  // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's needs from this pattern
  const withChain = it.extend({ chain: ({}, use) => use(passing()) });

  withChain(`belongs to its test => ${UNEVALUATED}`, ({ chain }) => expect(chain).toBeDefined());
  withChain("can be evaluated there => passed", ({ chain, task }) => evaluate(chain, { context: { task } }));
});

it(`a finish handler's chain => ${UNEVALUATED}`, () => onTestFinished(() => void passing()));

describe.concurrent("concurrent tests", () => {
  const meet = meetingOf(4);

  it(`the owner => ${UNEVALUATED}`, async () => {
    await meet();
    passing();
  });
  it("the one to skip => skipped: provider_not_configured", async (context) => {
    await meet();
    await evaluate(unjudged(), { context });
  });
  it("a sibling => passed", async (context) => {
    await meet();
    const { assertionResults } = await evaluate(passing(), { context });
    expect(assertionResults[0].scope_id).toBe("guard.test.js > concurrent tests > a sibling => passed");
  });
  it("one that only inspects => passed", async (context) => {
    await meet();
    await inspect(unjudged(), { context });
  });
  it("without the context => failed: pass the test context", () => evaluate(passing()));
  it(`in a finish handler => ${modern ? UNEVALUATED : UNBOUND}`, (context) =>
    context.onTestFinished(() => void passing()));

  for (let number = 0; number < 12; number++) {
    it(`more than run at once, ${number} => ${number % 2 ? UNEVALUATED : "passed"}`, async (context) => {
      await evaluate(passing(), { context });
      if (number % 2) passing();
    });
  }
});

describe("a concurrent hook's chain", () => {
  beforeEach(({ task }) => void (task.name.startsWith("fails") && passing()));

  it.concurrent(`fails its test => ${modern ? UNEVALUATED : UNBOUND}`, () => {});
  it.concurrent("and no other => passed", (context) => evaluate(passing(), { context }));
});
