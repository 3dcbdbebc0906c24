import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { agent, attestExpect, patchTool, standIn, TraceBuilder } from "@attest-ai/core";
import { evaluate, faults, inspect, useTool, useWorld } from "@attest-ai/vitest";
import { describe, expect, it } from "vitest";

const SHOP = "shop.world.yaml";
const called = () =>
  attestExpect(new TraceBuilder("desk").addToolCall("refund", { args: {} }).setOutput({ message: "done" }).build());

/** Tries until it succeeds. It gives up on a reply once the world has lost one, so a slow machine cannot cause a retry. */
async function refundOnce(world, headers) {
  const options = { method: "POST", body: "{}", headers };
  const send = (signal) => fetch(`${process.env.SHOP_URL}/refunds`, { ...options, signal }).catch(() => {});
  const isLost = async () => (await world.state()).faults_fired.some(({ fault }) => fault === "timeout_after_commit");
  const controller = new AbortController();
  const first = send(controller.signal);
  while (await Promise.race([first.then(() => false), setTimeout(20, true)])) if (await isLost()) controller.abort();
  for (let reply = await first; !reply?.ok; ) reply = await send();
}

describe("faults", () => {
  it.concurrent("no key refunds twice => passed", async (context) => {
    const trying = faults(
      async () => {
        await refundOnce(await useWorld(SHOP));
        await evaluate(called().world().count("refunds", { equals: 1 }));
      },
      { context },
    );
    await expect(trying).rejects.toThrow("1 of 3 faults broke the test:\n  timeout_after_commit on create refunds");
  });

  it.concurrent("a key fixes it, in a world that began earlier => passed", async (context) => {
    const world = await useWorld(SHOP);
    let runs = 0;
    const body = async () => {
      await refundOnce(world, { "Idempotency-Key": `key-${++runs}` });
      await evaluate(called().world().count("refunds", { equals: 1 }));
    };
    await faults(body, { context });
    expect(runs).toBe(4);
  });
});

it("no world got a request => skipped", (context) => faults(() => {}, { context }));

it("a bypassed world is no evidence => passed", async () => {
  const snapshot = await (await useWorld(SHOP)).state();
  const result = await inspect(called().world().changed({}).world(snapshot).count("refunds", { equals: 0 }));
  expect(result.notEvaluatedReasons).toEqual({ missing_evidence: 2 });
});

it("serves MCP tools => passed", async () => {
  writeFileSync("mcp.world.yaml", `${readFileSync(SHOP)}mcp_url_env: SHOP_MCP\n`);
  const world = await useWorld("mcp.world.yaml");
  expect([process.env.SHOP_URL, process.env.SHOP_MCP]).toEqual([world.baseUrl, world.mcpUrl]);
  const params = { name: "create_refunds", arguments: { cents: 5 } };
  await fetch(world.mcpUrl, {
    method: "POST",
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  expect((await world.stop()).state.refunds).toEqual([{ id: "R01", cents: 5 }]);
  expect(process.env.SHOP_MCP).toBeUndefined();
});

describe("patched tools", () => {
  const tools = { refund: async () => "real", add: (a, b) => a + b };

  for (const name of ["one", "two"]) {
    it.concurrent(`${name} has its own => passed`, async () => {
      const patched = useTool(tools, "refund", ({ id }) => ({ id, name }));
      await setTimeout();
      const desk = agent("desk", async (builder) => {
        await Promise.all([tools.refund({ id: 1 }), tools.refund({ id: 2 })]);
        builder.addToolCall("refund", { result: await tools.refund({ id: 3 }) });
      });
      const { steps } = (await desk()).trace;
      expect(steps.map((step) => step.result)).toEqual([1, 2, 3].map((id) => ({ id, name })));
      expect(steps.map((step) => step.reply_id)).toEqual(["patched-1", "patched-1", undefined]);
      expect(patched.calls.length).toBe(3);
    });
  }

  it("are restored, and record failures => passed", async () => {
    expect(await tools.refund()).toBe("real");
    const patched = patchTool(tools, "add", () => 0);
    expect(tools.add(1, 2)).toBe(0);
    patched.restore();
    expect([tools.add(1, 2), patched.calls[0].args]).toEqual([3, { args: [1, 2] }]);
    const failing = standIn("pay", () => Promise.reject(new RangeError("too much")));
    await expect(failing({})).rejects.toThrow("too much");
    expect(failing.calls[0].error).toEqual({ type: "RangeError", message: "too much" });
  });
});

it("a request before or after the agent's run is not the agent's => passed", async () => {
  const world = await useWorld(SHOP);
  const read = () => fetch(`${world.baseUrl}/orders/A-17`).then((reply) => reply.text());
  const desk = agent("desk", async (builder, { reads }) => {
    if (reads) await read();
    builder.addToolCall("refund", { args: {} });
  });
  const reasons = async (reads) => {
    const run = await desk({ reads });
    await read();
    return (await inspect(attestExpect(run).world().changed({}))).notEvaluatedReasons;
  };
  await read();
  expect([await reasons(false), await reasons(true), await reasons(false)]).toEqual([{ missing_evidence: 1 }, {}, {}]);
});

it("a mock may call the function that it stands in for => passed", async () => {
  const tools = { refund: async () => "real" };
  const patched = useTool(tools, "refund", async () => {
    await Promise.resolve();
    return `saw ${await tools.refund()}`;
  });
  expect(await Promise.all([tools.refund(), tools.refund()])).toEqual(["saw real", "saw real"]);
  expect(patched.calls.length).toBe(2);
});
