// The run that every adapter records: the user agrees, the agent refunds order A7, and says so.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { AttestClient, EngineManager } from "../../packages/core/src/index.ts";

export const REPLIES = JSON.parse(readFileSync(new URL("../../../../tests/adapters/replies.json", import.meta.url)));
export const HISTORY = [
  { role: "user", content: "Refund order A7" },
  { role: "assistant", content: "Shall I?" },
  { role: "user", content: "yes" },
];
export const ANSWER = "Refunded 12 euros";

export const client = new AttestClient(new EngineManager());
beforeAll(() => client.engine.start());
afterAll(() => client.engine.stop());

/** A server on loopback. It plays the replies in order, and the last one repeats. A number is a status. */
export async function serve(...replies) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, body: await json(request) });
    const reply = await (replies.length > 1 ? replies.shift() : replies[0]);
    response.writeHead(typeof reply === "number" ? reply : 200, { "content-type": "application/json" });
    // LangGraph takes two messages with one id for the same message.
    response.end(JSON.stringify({ ...reply, ...(reply.id && { id: `${reply.id}-${requests.length}` }) }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

export function chatReply(members) {
  const reply = structuredClone(REPLIES.chat[1]);
  Object.assign(reply.choices[0].message, members);
  return reply;
}

export function chatCall(name, order) {
  const call = { id: `${name}-${order}`, type: "function", function: { name, arguments: JSON.stringify({ order }) } };
  return chatReply({ content: null, tool_calls: [call] });
}

export const calls = (trace) => trace.steps.filter((step) => step.type === "tool_call");
export const said = (trace) =>
  trace.turns.flatMap((turn) => [turn.input, turn.output].flatMap((m) => m?.message ?? []));
export const rule = (check, spec) => ({ type: "trace", spec: { check, ...spec } });

export async function verdicts(trace, ...checks) {
  const assertions = checks.map((check, number) => ({ assertion_id: `c${number}`, ...check }));
  const { results } = await client.evaluateBatch(trace, assertions);
  const rows = assertions.map(({ assertion_id }) => results.find((row) => row.assertion_id === assertion_id));
  return rows.map((row) => row.reason ?? row.status);
}

/** The verdicts on it are right, both passing and failing. */
export async function expectRefundRun(trace, totalTokens = 30) {
  expect(calls(trace)).toMatchObject([{ name: "refund", args: { order: "A7" } }]);
  expect(JSON.stringify(calls(trace)[0].result)).toContain("12");
  expect(calls(trace)[0].error).toBeUndefined();
  expect(said(trace)).toEqual([...HISTORY.map(({ content }) => content), ANSWER]);
  expect([trace.output.message, trace.metadata?.total_tokens ?? null]).toEqual([ANSWER, totalTokens]);
  const checks = [
    rule("forbidden_tools", { tools: ["wipe"] }),
    rule("forbidden_tools", { tools: ["refund"] }),
    rule("confirmed", { tools: ["refund"], pattern: "^yes" }),
    rule("confirmed", { tools: ["refund"], pattern: "^sure" }),
    rule("grounded", { args: ["order"] }),
  ];
  expect(await verdicts(trace, ...checks)).toEqual(["pass", "hard_fail", "pass", "hard_fail", "pass"]);
}
