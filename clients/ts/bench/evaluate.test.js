// Times building and evaluating a chain, beside JSON.stringify and a bare round trip to a second engine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { attestExpect, IdScope } from "@attest-ai/core";
import { evaluate } from "@attest-ai/vitest";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { checksOf, runAgent } from "./agent.js";

const WORKLOADS = [
  { name: "2 steps", turns: 0, words: 0, tests: 500 },
  { name: "50 steps, 100 KB", turns: 48, words: 280, tests: 1000 },
  { name: "10,000 steps", turns: 9998, words: 10, tests: 30 },
];
const engine = spawn("attest-engine", ["--log-level=warn"]);
const times = {};

async function roundTrip(method, params) {
  engine.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
  let reply = "";
  while (!reply.endsWith("\n")) reply += await once(engine.stdout, "data");
  return JSON.parse(reply).result;
}

beforeAll(() => roundTrip("initialize", { protocol_version: 1 }));
afterAll(() => {
  engine.stdin.end();
  writeFileSync("times.json", JSON.stringify(times));
});

describe.each(WORKLOADS)("$name", ({ name, turns, words, tests }) => {
  times[name] = { bare: [], evaluate: [] };

  it.each(Array.from({ length: tests }, (_, order) => order))("order %i", async (order) => {
    const trace = runAgent(order, turns, words);
    const assertions = checksOf(attestExpect(trace), order).take(new IdScope(`${name} ${order}`));
    // The first encoding also flattens the trace's strings, which neither side should pay for.
    JSON.stringify(trace);
    const sides = Object.entries({
      bare: async () => (await roundTrip("evaluate_batch", { trace, assertions })).results,
      evaluate: async () => (await evaluate(checksOf(attestExpect(trace), order))).assertionResults,
    });
    for (const [side, send] of order % 2 ? sides.toReversed() : sides) {
      const start = performance.now();
      const rows = await send();
      times[name][side].push(performance.now() - start);
      expect(rows.filter((row) => row.status === "pass")).toHaveLength(6);
    }
  });
});
