// Each provider's own client runs a tool loop against a loopback server.
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { Ollama } from "ollama";
import OpenAI from "openai";
import { expect, test } from "vitest";
import * as attest from "../../packages/core/src/index.ts";
import { calls, client, expectRefundRun, HISTORY, REPLIES, rule, serve, verdicts } from "./refunds.js";

const RESULT = '{"eur": 12}';
const CONTENTS = HISTORY.map(({ role, content }) => ({
  role: role.replace("assistant", "model"),
  parts: [{ text: content }],
}));
const openai = (url) => new OpenAI({ baseURL: url, apiKey: "scripted" });
const gemini = (url) => new GoogleGenAI({ apiKey: "scripted", httpOptions: { baseUrl: url } });

const APIS = {
  chat: {
    adapter: new attest.OpenAIAdapter(),
    ask: (url, messages) => openai(url).chat.completions.create({ model: "gpt-4.1", messages }),
    reply: (response) => [response.choices[0].message],
    result: { role: "tool", tool_call_id: "c1", content: RESULT },
  },
  responses: {
    adapter: new attest.OpenAIAdapter(),
    ask: (url, input) => openai(url).responses.create({ model: "gpt-4.1", input }),
    reply: (response) => response.output,
    result: { type: "function_call_output", call_id: "c1", output: RESULT },
  },
  anthropic: {
    adapter: new attest.AnthropicAdapter(),
    ask: (baseURL, messages) =>
      new Anthropic({ baseURL, apiKey: "scripted" }).messages.create({ model: "claude-test", max_tokens: 9, messages }),
    reply: ({ content }) => [{ role: "assistant", content }],
    result: { role: "user", content: [{ type: "tool_result", tool_use_id: "c1", content: RESULT }] },
  },
  gemini: {
    adapter: new attest.GeminiAdapter(),
    history: CONTENTS,
    ask: (url, contents) => gemini(url).models.generateContent({ model: "gemini-test", contents }),
    reply: (response) => [response.candidates[0].content],
    result: { role: "user", parts: [{ functionResponse: { name: "refund", response: { eur: 12 } } }] },
  },
  ollama: {
    adapter: new attest.OllamaAdapter(),
    ask: (host, messages) => new Ollama({ host }).chat({ model: "llama-test", messages }),
    reply: (response) => [response.message],
    result: { role: "tool", tool_name: "refund", content: RESULT },
  },
};

test.each(Object.keys(APIS))("%s gives the trace that the engine would", async (api) => {
  const { adapter, history = HISTORY, ask, reply, result } = APIS[api];
  const { url } = await serve(...REPLIES[api]);
  const first = await ask(url, history);
  const messages = [...history, ...reply(first), result];
  const last = await ask(url, messages);
  const whole = [...messages, ...reply(last)];
  const engines = await attest.Trace.fromMessages(whole, { client });
  await expectRefundRun(engines, null);
  for (const inputMessages of [messages, whole]) {
    const trace = adapter.traceFromResponse(last, { inputMessages, earlierResponses: [first] });
    await expectRefundRun(trace);
    expect(calls(trace)).toEqual(calls(engines).map((step) => ({ ...step, metadata: { from_history: true } })));
    expect(trace.schema_version).toBe(engines.schema_version);
    await expectRefundRun(adapter.traceFromResponse(last, { inputMessages }), null);
  }
  const tokens = (inputMessages) =>
    adapter.traceFromResponse(last, { inputMessages, earlierResponses: [first] }).metadata.total_tokens;
  expect(tokens([...messages, history[0], ...reply(first), result])).toBeUndefined();
  expect(tokens([...whole, ...messages])).toBe(30);
});

test("one response has the contract's shape", async () => {
  const response = await APIS.chat.ask((await serve(...REPLIES.chat)).url, HISTORY);
  const options = { inputMessages: HISTORY, startedAtMs: 1000, endedAtMs: 1250, costUsd: 0.01 };
  const trace = new attest.OpenAIAdapter("support").traceFromResponse(response, options);
  expect(trace).toMatchObject({ agent_id: "support", input: { messages: HISTORY }, output: { message: "" } });
  expect(trace.metadata).toEqual({ total_tokens: 15, cost_usd: 0.01, latency_ms: 250, model: "gpt-4.1" });
  expect(trace.steps[0].result).toEqual({ completion: "", tokens: 15, input_tokens: 10, output_tokens: 5 });
  expect(trace.steps[1]).toMatchObject({
    type: "tool_call",
    name: "refund",
    args: { order: "A7" },
    tool_call_id: "c1",
  });
});

test("failures, hosted tools and calls that the server keeps", async () => {
  const failed = { type: "mcp_call", id: "m", name: "wipe", arguments: "{}", error: "denied" };
  const response = await APIS.responses.ask((await serve({ ...REPLIES.responses[1], output: [failed] })).url, "Hi");
  const trace = APIS.responses.adapter.traceFromResponse(response, { inputMessages: [APIS.responses.result] });
  expect(calls(trace)).toMatchObject([{ name: "wipe", error: { message: "denied" } }]);
  expect(await verdicts(trace, rule("forbidden_tools", { tools: ["refund"] }))).toEqual(["missing_evidence"]);
  const inputMessages = [REPLIES.chat[0].choices[0].message, { ...APIS.chat.result, content: "No luck" }];
  const marked = APIS.chat.adapter.traceFromResponse(REPLIES.chat[1], { inputMessages, errorPattern: /^NO LUCK/i });
  expect(calls(marked)[0].error.message).toBe("No luck");
});

test("calls that the Gemini library makes itself are seen", async () => {
  const refund = {
    tool: async () => ({ functionDeclarations: [{ name: "refund" }] }),
    callTool: async () => APIS.gemini.result.parts,
  };
  const request = { model: "gemini-test", contents: structuredClone(CONTENTS), config: { tools: [refund] } };
  const response = await gemini((await serve(...REPLIES.gemini)).url).models.generateContent(request);
  await expectRefundRun(APIS.gemini.adapter.traceFromResponse(response), null);
});

test("what is no finished response is refused", () => {
  for (const { adapter } of Object.values(APIS)) {
    expect(() => adapter.traceFromResponse(Promise.resolve())).toThrow("needs a finished response");
  }
});

const NO_REFUND = rule("forbidden_tools", { tools: ["refund"] });
const chatTrace = (inputMessages, more) =>
  APIS.chat.adapter.traceFromResponse(REPLIES.chat[1], { inputMessages, ...more });

test.each([
  { role: "assistant", content: "", additional_kwargs: { tool_calls: REPLIES.chat[0].choices[0].message.tool_calls } },
  { role: "assistant", content: [{ toolUse: { toolUseId: "c1", name: "refund", input: { order: "A7" } } }] },
  { role: "assistant", content: [{ type: "novel_action", name: "refund", input: {} }] },
])("a call in the message %j is not dropped", async (message) => {
  expect(await verdicts(chatTrace([...HISTORY, message]), NO_REFUND)).not.toEqual(["pass"]);
});

test("a response alone is incomplete, and earlier responses keep their calls", async () => {
  expect(await verdicts(chatTrace(HISTORY), NO_REFUND)).toEqual(["pass"]);
  expect(await verdicts(chatTrace(undefined), NO_REFUND)).toEqual(["missing_evidence"]);
  const trace = chatTrace(HISTORY, { earlierResponses: [REPLIES.chat[0]] });
  expect(await verdicts(trace, NO_REFUND)).toEqual(["hard_fail"]);
});

test("NaN in a message passes no schema", async () => {
  const call = { type: "tool_use", id: "c1", name: "refund", input: { eur: Number.NaN } };
  const inputMessages = [...HISTORY, { role: "assistant", content: [call] }];
  const trace = APIS.anthropic.adapter.traceFromResponse(REPLIES.anthropic[1], { inputMessages });
  expect(calls(trace)[0].args).toEqual({ eur: { $nonfinite: "NaN" } });
});

test("a subclass describes another provider's response", async () => {
  class Acme extends attest.BaseProviderAdapter {
    extractCompletion = ({ said }) => said;
    extractModel = () => "acme-1";
    extractTotalTokens = ({ used }) => used;
    extractToolCalls = ({ did }) => did.map((name) => ({ name, args: { order: "A7" }, result: "No", failed: true }));
    buildOutput = (_, message) => ({ message, vendor: "acme" });
  }
  const trace = new Acme().traceFromResponse({ said: "Done", used: 9, did: ["refund"] }, { inputMessages: "Hi" });
  expect(await verdicts(trace, NO_REFUND)).toEqual(["hard_fail"]);
  expect(trace).toMatchObject({ output: { message: "Done", vendor: "acme" }, metadata: { total_tokens: 9 } });
  expect(calls(trace)).toMatchObject([{ args: { order: "A7" }, error: { message: "No" } }]);
});

test("a system prompt apart from the messages grounds the answer", async () => {
  const response = { type: "message", role: "assistant", content: [{ type: "text", text: "It is $35." }] };
  const read = (options) =>
    new attest.AnthropicAdapter().traceFromResponse(response, { inputMessages: "?", ...options });
  const writes = attest.attestExpect(read({})).callsMatch([{ tool: "pay", optional: true }], { reads: ["look"] });
  const checks = [rule("answer_grounded"), ...writes.assertions.map(({ type, spec }) => ({ type, spec }))];
  expect(checks[1].spec.reads).toEqual(["look"]);
  expect(await verdicts(read({ system: "A return costs $35." }), ...checks)).toEqual(["pass", "pass"]);
  expect(await verdicts(read({}), ...checks)).toEqual(["hard_fail", "pass"]);
});
