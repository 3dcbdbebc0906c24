// An adapter's trace is read by the engine, when it is evaluated or first looked into.
import { execFileSync } from "node:child_process";
import { inspect } from "node:util";
import * as attest from "@attest-ai/core";
import { afterAll, beforeAll, expect, it } from "vitest";
import { WORKSPACE } from "../support/project.js";

const client = new attest.AttestClient(new attest.EngineManager());
beforeAll(() => client.engine.start());
afterAll(() => client.engine.stop());

const RESPONSE = { message: { content: "Paid", tool_calls: [{ function: { name: "pay", arguments: { eur: 5 } } }] } };
const unread = (response = RESPONSE) =>
  new attest.OllamaAdapter("clerk").traceFromResponse(response, { inputMessages: "Pay", costUsd: 0.5 });

async function neverPays(trace) {
  const chain = attest.attestExpect(trace).forbiddenTools(["pay"]);
  return (await client.evaluateBatch(chain.trace, chain.assertions)).results[0].status;
}

it("is read wherever it stands in a tree, and however it was copied", async () => {
  const holder = { trace_id: "t", output: { n: 1 }, steps: [{ type: "tool_call", name: "ask", sub_trace: unread() }] };
  const copies = [{ ...unread() }, structuredClone(unread()), JSON.parse(JSON.stringify(unread()))];
  const returned = attest.agent("desk", () => unread())().trace;
  for (const trace of [unread(), holder, returned, ...copies]) expect(await neverPays(trace)).toBe("hard_fail");
  for (const copy of copies) expect(copy).toMatchObject({ agent_id: "clerk", output: { message: "Paid" } });
  expect(inspect(unread())).toContain("Paid");
  expect(returned.metadata.cost_usd).toBe(0.5);
  expect((await attest.toOtelSpans(unread(), { client })).map(({ name }) => name)).toContain("pay");
});

it("keeps a change", async () => {
  const [replaced, shortened, renamed] = [unread(), unread(), unread()];
  Object.assign(replaced, { steps: [], turns: [] });
  shortened.steps.at(-1).name = "find";
  renamed.trace_id = "mine";
  expect([await neverPays(replaced), await neverPays(shortened)]).toEqual(["pass", "pass"]);
  expect({ ...renamed }.trace_id).toBe("mine");
});

it("that cannot be read is an error, never an empty trace", async () => {
  const trace = unread({ no: "response" });
  await expect(neverPays(trace)).rejects.toThrow("needs a finished response");
  expect(() => trace.steps).toThrow(attest.ProtocolError);
  expect(unread().steps).toHaveLength(2);
});

it.each([
  [{}, "2"],
  [{ ATTEST_ENGINE_PATH: "/no/engine" }, "AttestError"],
  [{ ATTEST_SOCKET: `${WORKSPACE}/no-daemon.sock` }, "ConnectionError"],
])("under %j, a script that looks inside prints %s and ends", (variables, printed) => {
  const script = `
    const trace = new (require("@attest-ai/core").OllamaAdapter)().traceFromResponse(${JSON.stringify(RESPONSE)});
    try { console.log(String(trace.steps.length)); } catch (error) { console.log(error.name); }`;
  const options = { cwd: WORKSPACE, env: { ...process.env, ...variables }, encoding: "utf8", timeout: 120_000 };
  expect(execFileSync(process.execPath, ["-e", script], options).trim()).toBe(printed);
});
