// Run once to record, and again with CHANGED set. A name says what becomes of the test in that second run.
import { attestExpect } from "@attest-ai/core";
import { evaluate, trials, watch } from "@attest-ai/vitest";
import { beforeAll, describe, expect, it } from "vitest";
import { ask } from "./agent.js";

const isChanged = Boolean(process.env.CHANGED);
const drifting = () => ask(isChanged ? "new words" : "old words");
const swallowing = () => drifting().catch(() => {});
const replay = true;
// As an SDK client that is built when its module is imported reads it.
const keyAtImport = process.env.OPENAI_API_KEY;

async function check(text, options, context) {
  const run = await watch(() => ask(text), { replay, ...options });
  await evaluate(attestExpect(run).outputContains(`Re: ${text}`).costUnder(0.01), { context });
}

beforeAll(() => watch(() => ask("shared"), { replay: "shared" }));

it(`a plain run with a ${"very ".repeat(30)}long name => passed`, () => check("hello"));

it("a key is lent => passed", () => expect(keyAtImport).toBe(isChanged ? "attest-replay-placeholder" : undefined));

it("several watches => passed", async () => {
  await check("one");
  await check("two");
  await check("three", { replay: "named" });
});

describe("namesakes", () => {
  it("the same name => passed", () => check("first"));
  it("the same name => passed", () => check("second"));
});

it.concurrent.for(["a", "b", "c"])("concurrent %s => passed", (text, context) => check(text, {}, context));

it("trials => passed", async () => {
  await check("before the trials");
  await trials((number) => check(`trial ${number}`), { n: 2 });
});

it("a judge => passed", async () => {
  await evaluate(attestExpect(await watch(() => ask("hello"), { replay })).passesJudge("Is polite"));
});

it("a changed judge => failed: holds no answer for 1 judge", async () => {
  const run = await watch(() => ask("hello"), { replay });
  await evaluate(attestExpect(run).passesJudge(isChanged ? "Is new" : "Is old")).catch(() => {});
});

it("a miss => failed: new words", () => watch(drifting, { replay }));

it("a swallowed miss => failed: replay miss", () => watch(swallowing, { replay }).catch(() => {}));

it.fails("a miss under it.fails => failed: replay miss", async () => {
  await watch(swallowing, { replay });
  throw new Error("as expected");
});

it("a miss in a trial that need not pass => failed: replay miss", () =>
  trials((number) => check(isChanged && number === 1 ? "new words" : "old words"), { n: 2, minPassRate: 0.5 }));

it("doing less => failed: never asked for 1 of the 2", () =>
  watch(async () => [await ask("one"), isChanged || (await ask("two"))], { replay }));

it("no fixture => failed: there is no fixture at", () => isChanged && check("hello"));

it("a forgotten await => failed: is an await missing?", () => {
  if (isChanged) watch(() => new Promise(() => {}));
});
