// The fixture "hello" holds one call, ask("hello").
import { attestExpect } from "@attest-ai/core";
import { evaluate, trials, useReplay, watch } from "@attest-ai/vitest";
import { afterAll, expect, it } from "vitest";
import { ask } from "./agent.js";

const ownUrl = process.env.OPENAI_BASE_URL;
afterAll(() => expect(process.env.OPENAI_BASE_URL).toBe(ownUrl));
const strictly = () => useReplay("hello", { mode: "strict" });

it("a replay => passed", async () => {
  const { mode, env, finish } = await strictly();
  expect([mode, env.OPENAI_BASE_URL]).toEqual(["strict", process.env.OPENAI_BASE_URL]);
  expect(await ask("hello")).toBe("Re: hello");
  expect(await finish()).toMatchObject({ replayed: 1, live: 0 });
});

async function trial() {
  await strictly();
  await evaluate(attestExpect(await watch(() => ask("hello"))).outputContains("Re: hello"));
}

it("one in each trial => passed", () => trials(trial, { n: 2 }));

it("off => passed", async () => expect((await useReplay("absent", { mode: "off" })).env).toEqual({}));

it.fails("a miss under it.fails => failed: replay miss", () => strictly().then(() => ask("other")));

it("an unused recording => failed: never asked for", strictly);

it("a miss in auto => skipped: not evaluated: replay_miss", () =>
  useReplay("hello", { mode: "auto" }).then(() => ask("other")));

it("a strict miss in auto => failed: replay miss", async () => {
  await useReplay("hello", { mode: "auto", strict: true });
  await ask("other").catch(() => {});
});

it("no such fixture => failed: absent.attest.json", () => useReplay("absent"));

it("blocked egress => passed", async () => {
  await useReplay("hello", { mode: "off", egress: "block" });
  const named = ownUrl.replace("127.0.0.1", "localhost");
  await expect(ask("hello", named)).rejects.toMatchObject({ cause: { name: "EgressBlockedError" } });
});
