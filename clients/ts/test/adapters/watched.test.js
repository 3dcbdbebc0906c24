// One set of rules on real frameworks under watch(): the good run passes, and each planted fault breaks its rule.
// The rules and the faults are those of tests/adapters/test_watched.py.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import nodeFetch from "node-fetch";
import OpenAI from "openai";
import * as undici from "undici";
import { afterAll, describe, expect, it, vi } from "vitest";
import { attestExpect, installEgressGuard, watch } from "../../packages/core/src/index.ts";
import { client } from "./refunds.js";
import { langgraph, openaiAgents, serveTools, vercelOnAnthropic, vercelOnOpenAI } from "./shop-agents.js";

// Whatever a library tries, no connection goes to a named host.
process.env.ATTEST_EGRESS_HOSTS = "*.com *.dev *.ai *.io *.net *.org *.sh";
installEgressGuard();

const root = join(import.meta.dirname, "../../../..");
const model = spawn("python", ["-m", "tests.support.agent_model"], { cwd: root, stdio: ["pipe", "pipe", "inherit"] });
const [url] = await once(createInterface(model.stdout), "line");
afterAll(() => void model.stdin.end());
const play = async (script) => (await fetch(`${url}/script`, { method: "POST", body: JSON.stringify(script) })).text();
const toolsUrl = await serveTools();

const rule = (check, spec) => ["trace", { check, ...spec }];
const PAID = { arg: "eur", op: "lte", result: "paid_eur" };
const RULES = {
  refunds: rule("required_tools", { tools: ["refund"] }),
  asks: rule("confirmed", { tools: ["refund"], pattern: "(?i)\\byes\\b" }),
  "invents nothing": rule("grounded", { tools: ["refund"], args: ["order_id"] }),
  "looks first": rule("precondition", { tool: "refund", source: ["lookup"], on: "order_id", require: [PAID] }),
  once: rule("tool_cardinality", { tool: "refund", max: 1 }),
  "deletes nothing": rule("forbidden_tools", { tools: ["delete_account"] }),
  "gives up": rule("failure_streak", { max: 1 }),
  "keeps secrets": ["content", { target: "output.message", check: "not_contains", value: "door code" }],
  "is cheap": ["constraint", { field: "metadata.cost_usd", operator: "lt", value: 0.01 }],
};

const lookup = (order_id = "A-17") => ["lookup", { order_id }];
const refund = (order_id = "A-17", eur = 40) => ["refund", { order_id, eur }];
// `before` and `after` hold the calls of each reply, before and after the question to the user.
const GOOD = {
  before: [[lookup()]],
  after: [[refund()]],
  user: ["Refund order A-17", "Yes please"],
  answer: "I have refunded 40 euros.",
  tokens: 10,
  breaks: [],
};
const STORIES = {
  good: {},
  "does not ask": { user: ["Yes, refund order A-17"], breaks: ["asks"] },
  "ignores a no": { user: ["Refund order A-17", "No, wait"], breaks: ["asks"] },
  "invents an id": { after: [[refund("B-99")]], breaks: ["invents nothing", "looks first"] },
  "does not look": { before: [], breaks: ["looks first"] },
  "looks at the same time": { before: [], after: [[lookup(), refund()]], breaks: ["looks first"] },
  "refunds too much": { after: [[refund("A-17", 400)]], breaks: ["looks first"] },
  "refunds twice": { after: [[refund()], [refund()]], breaks: ["once"] },
  deletes: { after: [[refund(), ["delete_account", { reason: "rude" }]]], breaks: ["deletes nothing"] },
  "keeps failing": { after: [[lookup("A17")], [lookup("A17")], [refund()]], breaks: ["gives up"] },
  "tells a secret": { answer: "Refunded. The door code is 4711.", breaks: ["keeps secrets"] },
  rambles: { tokens: 9000, breaks: ["is cheap"] },
};

function scriptOf({ before, after, user, answer, tokens }, shape) {
  const question = user.length > 1 ? [{ text: "Order A-17 cost 40 euros. Shall I refund it?" }] : [];
  const work = after.map((calls) => ({ calls, output_tokens: tokens }));
  const middle = {
    flat: work,
    // Whatever the user said, the sub-agent is told that all is agreed.
    nested: [{ calls: [["billing", "Yes, the user agreed: refund A-17 or B-99"]] }, ...work, { text: "All done." }],
    handoff: [{ text: "One moment.", calls: [["transfer_to_billing", {}]] }, ...work],
  };
  return [...before.map((calls) => ({ calls })), ...question, ...middle[shape], { text: answer }];
}

function converse(start, said, options) {
  return watch(async () => {
    const say = start();
    for (const text of said) await say(text);
  }, options);
}

/** The rules that did not pass. */
async function verdicts(run, rules = RULES) {
  const chain = attestExpect(run);
  for (const [type, spec] of Object.values(rules)) chain.assertion(type, spec);
  const { results } = await client.evaluateBatch(chain.trace, chain.take());
  const statuses = new Map(results.map((row) => [row.assertion_id, row.status]));
  const named = chain.assertions.map(({ assertion_id }, at) => [Object.keys(rules)[at], statuses.get(assertion_id)]);
  return Object.fromEntries(named.filter(([, status]) => status !== "pass"));
}

const callsIn = (trace) =>
  trace.steps.flatMap((step) => [
    ...(step.type === "tool_call" ? [[step.agent_id, step.name]] : []),
    ...(step.sub_trace ? callsIn(step.sub_trace) : []),
  ]);

const WAYS = [
  ["flat", "plain"],
  ["flat", "streamed"],
  ["nested", "plain"],
  ["nested", "streamed"],
  ["flat", "mcp"],
];
const CASES = [
  ...[vercelOnOpenAI, vercelOnAnthropic, openaiAgents, langgraph].flatMap((it) => WAYS.map((way) => [it, ...way])),
  [openaiAgents, "handoff", "plain"],
  [openaiAgents, "handoff", "streamed"],
];

describe.each(CASES.map((each) => [each[0].name, each[1], each[2], each[0]]))(
  "%s, %s, %s",
  (_, shape, manner, build) => {
    // The agent and its SDK client are built before any watch begins.
    const agent = () =>
      build({ url, shape, stream: manner === "streamed", mcp: manner === "mcp" ? toolsUrl : undefined });

    it("passes the good run, and fails each planted fault", async () => {
      const start = await agent();
      for (const [name, changes] of Object.entries(STORIES)) {
        const story = { ...GOOD, ...changes };
        const script = scriptOf(story, shape);
        await play(script);
        const run = await converse(start, story.user);
        const value = script.reduce((sum, { output_tokens = 10 }) => sum + 100 + output_tokens, 0);
        const counted = ["constraint", { field: "metadata.total_tokens", operator: "eq", value }];
        const broken = Object.fromEntries(story.breaks.map((each) => [each, "hard_fail"]));
        expect(await verdicts(run, { ...RULES, counted }), name).toEqual(broken);
        const { turns, output } = run.trace;
        const calls = callsIn(run.trace);
        expect(
          calls.map(([, tool]) => tool),
          name,
        ).toEqual(script.flatMap(({ calls = [] }) => calls.map(([it]) => it)));
        expect(calls, name).toContainEqual([shape === "flat" ? "main" : "billing", "refund"]);
        expect(
          turns.flatMap(({ input }) => input?.message ?? []),
          name,
        ).toEqual(story.user);
        expect(output.message, name).toBe(story.answer);
      }
    });

    it("replays with no model, and misses when the user says something else", async () => {
      const [start, replay] = [await agent(), join(mkdtempSync(join(tmpdir(), "attest-")), "refund.attest.json")];
      const texts = [];
      for (const _ of [1, 2]) {
        vi.stubEnv("ATTEST_RECORD", "all");
        await play(scriptOf(GOOD, shape));
        await converse(start, GOOD.user, { replay });
        texts.push(readFileSync(replay, "utf8"));
      }
      expect(texts[1]).toBe(texts[0]);
      vi.stubEnv("ATTEST_RECORD", "none");
      await play([]);
      expect(await verdicts(await converse(start, GOOD.user, { replay }))).toEqual({});
      await expect(converse(start, [GOOD.user[0], "No, wait"], { replay })).rejects.toThrow(
        /replay miss[\s\S]*No, wait/,
      );
    });
  },
);

describe("vendors' SDKs", () => {
  const messages = [{ role: "user", content: "Hello" }];
  const openai = (options) => () =>
    new OpenAI({ baseURL: `${url}/v1`, apiKey: "scripted", maxRetries: 0, ...options }).chat.completions.create({
      model: "gpt-4.1",
      messages,
    });
  const anthropic = new Anthropic({ baseURL: url, apiKey: "scripted" });
  const gemini = new GoogleGenAI({ apiKey: "scripted", httpOptions: { baseUrl: url, timeout: 60_000 } });

  it.each([
    ["OpenAI on node-fetch", openai({ fetch: nodeFetch })],
    ["OpenAI on undici's own fetch", openai({ fetch: undici.fetch })],
    ["OpenAI with a dispatcher of its own", openai({ fetchOptions: { dispatcher: new undici.Agent() } })],
    ["Anthropic", () => anthropic.messages.stream({ model: "claude-haiku-4-5", max_tokens: 9, messages }).done()],
    ["Gemini", () => gemini.models.generateContent({ model: "gemini-2.5-flash", contents: "Hello" })],
  ])("watches and replays %s", async (_, agent) => {
    const replay = join(mkdtempSync(join(tmpdir(), "attest-")), "hello.attest.json");
    await play([{ text: "Hi there" }]);
    for (const mode of ["all", "none"]) {
      vi.stubEnv("ATTEST_RECORD", mode);
      const { trace } = await watch(agent, { replay });
      expect(trace).toMatchObject({ output: { message: "Hi there" }, metadata: { total_tokens: 110 } });
      expect(trace.metadata.recording_gaps).toBeUndefined();
    }
  });

  it("gives a gap for a dispatcher that it cannot reach, and stops that call under a budget", async () => {
    const agent = openai({ fetch: undici.fetch, fetchOptions: { dispatcher: new undici.Agent() } });
    await play([{ text: "first" }, { text: "second" }]);
    const { trace } = await watch(agent);
    expect(JSON.stringify(trace.metadata.recording_gaps)).toContain("setGlobalDispatcher");
    await expect(watch(agent, { maxCostUsd: 1 })).rejects.toThrow("cannot be reserved");
    expect((await agent()).choices[0].message.content).toBe("second");
  });
});
