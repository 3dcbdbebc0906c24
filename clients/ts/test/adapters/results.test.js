// Finished runs and message lists, as the real frameworks make them.
import { createOpenAI } from "@ai-sdk/openai";
import { mapChatMessagesToStoredMessages } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import * as langchain from "langchain";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { z } from "zod";
import { AISDKAdapter, OpenAIAgentsAdapter, Trace } from "../../packages/core/src/index.ts";
import {
  ANSWER,
  calls,
  chatCall,
  chatReply,
  client,
  expectRefundRun,
  HISTORY,
  REPLIES,
  rule,
  serve,
  verdicts,
} from "./refunds.js";

agents.setTracingDisabled(true);

// One scripted request, at gpt-4.1's listed prices.
const USD = (10 * 2 + 5 * 8) / 1e6;
const ORDER = z.object({ order: z.string() });
const NO_REFUND = rule("forbidden_tools", { tools: ["refund"] });
const HOSTED = [
  { type: "web_search_call", action: { type: "search", query: "A7" } },
  { type: "file_search_call", queries: ["policy"], results: [] },
  { type: "code_interpreter_call", code: "6*2", container_id: "c", outputs: [{ type: "logs", logs: "12" }] },
  { type: "mcp_list_tools", server_label: "shop", tools: [] },
  { type: "mcp_call", server_label: "shop", name: "wipe", arguments: '{"all":true}', output: "wiped" },
].map((item, number) => ({ ...item, id: `h${number}`, status: "completed" }));
const hostedReply = { ...REPLIES.responses[1], output: [...HOSTED, ...REPLIES.responses[1].output] };

const read = (messages) => Trace.fromMessages(messages, { client });
const causes = (trace) => (trace.metadata?.recording_gaps ?? []).map(({ cause }) => cause).join(" ");
const outcomes = (trace) => calls(trace).map(({ name, error }) => [name, error ? "failed" : "ok"]);

function refund({ order }) {
  if (order !== "A7") throw new Error(`no order ${order}`);
  return { eur: 12 };
}

function expectHostedCalls(trace) {
  expect(calls(trace).map(({ name }) => name)).toEqual(["web_search", "file_search", "code_interpreter", "wipe"]);
  const [search, , code, wipe] = calls(trace);
  expect([code.args.code, wipe.args]).toEqual(["6*2", { all: true }]);
  expect(JSON.stringify([search, code.result, wipe.result])).toMatch(/A7.*12.*wiped/);
  expect([causes(trace), trace.output.message, trace.metadata?.cost_usd]).toEqual(["", ANSWER, undefined]);
}

function sdkAgent({ url }, settings = {}, Model = agents.OpenAIChatCompletionsModel, needsApproval = false) {
  const model = new Model(new OpenAI({ baseURL: url, apiKey: "scripted" }), "gpt-4.1");
  const tools = [agents.tool({ name: "refund", description: "", parameters: ORDER, execute: refund, needsApproval })];
  return new agents.Agent({ name: "shop", model, tools, ...settings });
}

test.each([
  ["chat", agents.OpenAIChatCompletionsModel],
  ["responses", agents.OpenAIResponsesModel],
])("an Agents SDK run: %s", async (api, Model) => {
  const history = HISTORY.map(({ role, content }) => (role === "user" ? agents.user : agents.assistant)(content));
  const result = await agents.run(sdkAgent(await serve(...REPLIES[api]), {}, Model), history);
  const trace = new OpenAIAgentsAdapter().traceFromResult(result);
  await expectRefundRun(trace);
  expect(trace.metadata.cost_usd).toBeCloseTo(2 * USD, 12);
  await expectRefundRun(await read(result.state));
  await expectRefundRun(await read(result.history), null);
  await expectRefundRun(await read([...history, ...result.newItems]), null);
});

test("a handoff's filter hides no call", async () => {
  const server = await serve(chatCall("refund", "A7"), chatCall("transfer_to_billing", ""), REPLIES.chat[1]);
  const { removeAllTools } = await import("@openai/agents-core/extensions");
  const billing = agents.handoff(sdkAgent(server, { name: "billing" }), { inputFilter: removeAllTools });
  const result = await agents.run(sdkAgent(server, { handoffs: [billing] }), "Refund A7");
  const trace = new OpenAIAgentsAdapter().traceFromResult(result);
  expect(calls(trace).map(({ name }) => name)).toEqual(["refund", "transfer_to_billing"]);
  expect(await verdicts(trace, NO_REFUND)).toEqual(["hard_fail"]);
});

test("an agent used as a tool is a gap", async () => {
  const ask = chatReply({
    content: "Asking.",
    tool_calls: [{ id: "c0", type: "function", function: { name: "clerk", arguments: '{"input":"A7"}' } }],
  });
  const server = await serve(ask, ...REPLIES.chat);
  const clerk = sdkAgent(server, { name: "clerk" }).asTool({ toolName: "clerk", toolDescription: "Refunds." });
  const result = await agents.run(sdkAgent(server, { tools: [clerk] }), "Refund A7");
  const trace = new OpenAIAgentsAdapter().traceFromResult(result);
  expect(await verdicts(trace, NO_REFUND)).toEqual(["missing_evidence"]);
  expect([trace.metadata.recording_gaps.length, trace.metadata.total_tokens]).toEqual([1, 60]);
});

test.each(["approve", "reject"])("a call that waits for approval is one call: %s", async (decide) => {
  const agent = sdkAgent(await serve(...REPLIES.chat), {}, undefined, true);
  const paused = await agents.run(agent, "Refund A7", { context: { key: "secret" } });
  const before = new OpenAIAgentsAdapter().traceFromResult(paused);
  expect(JSON.stringify(before[Symbol.for("attest.unread")]())).not.toContain("secret");
  paused.state[decide](paused.interruptions[0]);
  const after = new OpenAIAgentsAdapter().traceFromResult(await agents.run(agent, paused.state));
  expect(calls(before).map(({ result }) => result)).toEqual([undefined]);
  expect(outcomes(after)).toEqual([["refund", decide === "approve" ? "ok" : "failed"]]);
  expect(causes(before) + causes(after)).toBe("");
});

test("hosted tools in the Agents SDK", async () => {
  const result = await agents.run(sdkAgent(await serve(hostedReply), {}, agents.OpenAIResponsesModel), "Go");
  expectHostedCalls(new OpenAIAgentsAdapter().traceFromResult(result));
});

function generation({ url }, more = {}) {
  const model = createOpenAI({ baseURL: url, apiKey: "scripted" }).chat("gpt-4.1");
  const tools = { refund: ai.tool({ inputSchema: ORDER, execute: refund, ...more }) };
  return { model, tools, stopWhen: ai.stepCountIs(5) };
}

/** A stream from a model that answers in one piece, and the UI messages that a chat page would hold. */
async function streamed(settings) {
  const model = ai.wrapLanguageModel({ model: settings.model, middleware: ai.simulateStreamingMiddleware() });
  let finished;
  let last;
  const result = ai.streamText({ ...settings, model, onFinish: (event) => (finished = event) });
  expect(() => new AISDKAdapter().traceFromResult(result)).toThrow("onFinish");
  for await (last of ai.readUIMessageStream({ stream: result.toUIMessageStream() }));
  const sent = settings.messages.map(({ role, content }) => ({
    id: "m",
    role,
    parts: [{ type: "text", text: content }],
  }));
  return { finished, ui: [...sent, last] };
}

test("an AI SDK run", async () => {
  const result = await ai.generateText({ ...generation(await serve(...REPLIES.chat)), messages: HISTORY });
  const trace = new AISDKAdapter().traceFromResult(result, { inputMessages: HISTORY });
  await expectRefundRun(trace);
  expect(trace.metadata.cost_usd).toBeCloseTo(2 * USD, 12);
  await expectRefundRun(await read([...HISTORY, ...(result.responseMessages ?? result.response.messages)]), null);
  const alone = new AISDKAdapter().traceFromResult(result);
  expect(await verdicts(alone, rule("forbidden_tools", { tools: ["wipe"] }))).toEqual(["missing_evidence"]);
});

test("an AI SDK stream, and its UI messages", async () => {
  const { finished, ui } = await streamed({ ...generation(await serve(...REPLIES.chat)), messages: HISTORY });
  await expectRefundRun(new AISDKAdapter().traceFromResult(finished, { inputMessages: HISTORY }));
  await expectRefundRun(await read(ui), null);
});

test("an AI SDK tool that throws has failed in every form", async () => {
  const server = await serve(chatCall("refund", "B1"), ...REPLIES.chat);
  const { finished, ui } = await streamed({ ...generation(server), messages: HISTORY });
  const traces = [
    new AISDKAdapter().traceFromResult(finished),
    await read(ui),
    await read(await ai.convertToModelMessages(ui)),
  ];
  for (const trace of traces) {
    expect(outcomes(trace)).toEqual([
      ["refund", "failed"],
      ["refund", "ok"],
    ]);
    expect(calls(trace).map(({ reply_id }) => reply_id)).toEqual([undefined, undefined]);
  }
});

test.each([true, false])("an AI SDK call that was approved: %s", async (approved) => {
  const settings = generation(await serve(...REPLIES.chat), { needsApproval: true });
  const paused = await ai.generateText({ ...settings, messages: HISTORY });
  const { approvalId } = paused.content.find(({ type }) => type === "tool-approval-request");
  const answer = { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] };
  const messages = [...HISTORY, ...paused.response.messages, answer];
  const trace = new AISDKAdapter().traceFromResult(await ai.generateText({ ...settings, messages }), {
    inputMessages: messages,
  });
  expect([outcomes(trace), causes(trace)]).toEqual([[["refund", approved ? "ok" : "failed"]], ""]);
  expect(calls(trace)[0].result).toBeDefined();
});

test("the AI SDK's structured output and hosted tools", async () => {
  const openai = createOpenAI({ baseURL: (await serve(hostedReply)).url, apiKey: "scripted" });
  const tools = {
    web_search: openai.tools.webSearch(),
    file_search: openai.tools.fileSearch({ vectorStoreIds: ["v"] }),
    code_interpreter: openai.tools.codeInterpreter(),
  };
  const result = await ai.generateText({ model: openai.responses("gpt-4.1"), tools, prompt: "Go" });
  expectHostedCalls(new AISDKAdapter().traceFromResult(result, { inputMessages: "Go" }));
  expectHostedCalls(await read(result.response.messages));

  const settings = generation(await serve(chatReply({ content: '{"order":"A7"}' })));
  const typed = await ai.generateText({ ...settings, prompt: "Go", output: ai.Output.object({ schema: ORDER }) });
  expect(new AISDKAdapter().traceFromResult(typed).output.structured).toEqual({ order: "A7" });
});

function graph({ url }, settings = {}, more = {}) {
  const model = new ChatOpenAI({ model: "gpt-4.1", apiKey: "scripted", configuration: { baseURL: url }, ...more });
  return langchain.createAgent({
    model,
    tools: [langchain.tool(refund, { name: "refund", schema: ORDER })],
    ...settings,
  });
}

test.each(["chat", "responses"])("LangChain's messages, as objects and stored: %s", async (api) => {
  const agent = graph(await serve(...REPLIES[api]), {}, { useResponsesApi: api === "responses" });
  const state = await agent.invoke({ messages: HISTORY });
  for (const given of [state, state.messages, mapChatMessagesToStoredMessages(state.messages)]) {
    await expectRefundRun(await read(given), null);
  }
  expect((await read(state.messages.slice(2))).metadata.cost_usd).toBeCloseTo(2 * USD, 12);
});

test("hosted tools in LangChain", async () => {
  const state = await graph(await serve(hostedReply), {}, { useResponsesApi: true }).invoke({ messages: ["Go"] });
  expectHostedCalls(await read(state));
});

test("a paused graph", async () => {
  const middleware = [langchain.humanInTheLoopMiddleware({ interruptOn: { refund: true } })];
  const agent = graph(await serve(...REPLIES.chat), { middleware, checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: "t" } };
  for (const given of [await agent.invoke({ messages: HISTORY }, config), await agent.graph.getState(config)]) {
    const trace = await read(given);
    expect([calls(trace).map(({ name }) => name), causes(trace)]).toEqual([["refund"], ""]);
  }
});
