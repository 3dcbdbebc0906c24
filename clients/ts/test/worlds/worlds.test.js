import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { attestExpect, startWorld, TraceBuilder, WorldError } from "@attest-ai/core";
import { evaluate, trials, useWorld, watch } from "@attest-ai/vitest";
import { describe, expect, it } from "vitest";

const SHOP = "shop.world.yaml";
const keptEnv = process.env;
const chain = () => attestExpect(new TraceBuilder("desk").setOutput({ message: "done" }).build());
const post = async (url, body) => (await fetch(url, { method: "POST", body: JSON.stringify(body) })).json();
const refund = async (cents) => (await post(`${process.env.SHOP_URL}/refunds`, { cents })).id;

describe("side by side", () => {
  let [started, release] = [0];
  const allStarted = new Promise((resolve) => {
    release = resolve;
  });
  for (const cents of [1, 2, 3]) {
    it.concurrent(`refund ${cents} => passed`, async (context) => {
      const world = await useWorld(SHOP);
      if (++started === 3) release();
      await allStarted;
      expect(await refund(cents)).toBe("R01");
      expect(`${execFileSync(process.execPath, ["-p", "process.env.SHOP_URL"])}`.trim()).toBe(world.baseUrl);
      expect((await fetch(`${keptEnv.SHOP_URL}/orders`)).status).toBe(404);
      const created = { refunds: [{ cents }] };
      await evaluate(chain().world().changed({ created }), { context });
    });
  }
});

it("the environment is restored => passed", () => {
  expect([process.env === keptEnv, process.env.SHOP_URL]).toEqual([true, "the real shop"]);
});

it("a world in each trial => passed", async (context) => {
  const body = async () => {
    await useWorld(SHOP);
    await refund(5);
    await evaluate(chain().assertion("effect", { check: "count", resource: "refunds", equals: 1 }));
  };
  await trials(body, { n: 3, concurrency: 3, context });
});

it.concurrent("a world from before the trials => passed", async (context) => {
  await useWorld(SHOP);
  await refund(1);
  const body = async () => {
    await refund(5);
    await evaluate(chain().world().count("refunds", { equals: 2 }));
  };
  await trials(body, { n: 3, concurrency: 3, context });
});

it("a change in another world => failed: mails got", async (context) => {
  const mail = { world_version: 1, base_url_env: "MAIL_URL", resources: { mails: { path: "/m", routes: ["create"] } } };
  writeFileSync("mail.json", JSON.stringify(mail));
  await Promise.all([useWorld(SHOP), useWorld("mail.json")]);
  await post(`${process.env.MAIL_URL}/m`, {});
  await evaluate(chain().world().changed(), { context });
});

it("a snapshot is of its moment => passed", async (context) => {
  const world = await startWorld(SHOP);
  await expect(startWorld(SHOP)).rejects.toThrow("SHOP_URL already");
  const before = chain().world().changed();
  const state = await world.state();
  await refund(5);
  const final = await world.stop();
  expect([state.state.refunds, Object.keys(final).length, await world.stop()]).toEqual([[], 5, final]);
  await expect(world.state()).rejects.toThrow(WorldError);
  expect(() => before.world()).toThrow("no world is running");
  await evaluate(before.world(world).count("refunds", { equals: 1 }), { context });
});

it("a bad file => passed", async () => {
  writeFileSync("bad.yaml", "world_version: 2\nbase_url_env: a\n");
  await expect(useWorld("bad.yaml")).rejects.toThrow(/bad.yaml:1: \/world_version.*bad.yaml:2: \/base_url_env/s);
});

it("its traffic is no model call => passed", async () => {
  const { baseUrl } = await useWorld(SHOP);
  const run = await watch(() => post(`${baseUrl}/v1/messages`, { model: "T", messages: [] }));
  expect((run.trace.steps ?? []).length).toBe(0);
});
