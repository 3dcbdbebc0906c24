import { AIMessage } from "@langchain/core/messages";
import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { LangChainAdapter, TraceTree } from "../../packages/core/src/index.ts";
import {
  ANSWER,
  calls,
  chatCall,
  chatReply,
  expectRefundRun,
  HISTORY,
  REPLIES,
  rule,
  said,
  serve,
  verdicts,
} from "./refunds.js";

const THREAD = { configurable: { thread_id: "t1" } };
const schema = z.object({ order: z.string() });
const refund = tool(
  ({ order }) => {
    if (order !== "A7") throw new RangeError(`no order ${order}`);
    return { eur: 12 };
  },
  { name: "refund", description: "Refunds an order", schema },
);

async function scripted(...replies) {
  const configuration = { baseURL: (await serve(...replies)).url };
  return new ChatOpenAI({ model: "gpt-4.1", apiKey: "scripted", maxRetries: 0, configuration });
}

async function run(runnable, input, config) {
  const adapter = new LangChainAdapter();
  await runnable.invoke(input, { callbacks: [adapter], ...config });
  return adapter.buildTrace();
}

test("an agent", async () => {
  const agent = createAgent({ model: await scripted(...REPLIES.chat), tools: [refund], systemPrompt: "Be brief" });
  const trace = await run(agent, { messages: HISTORY });
  await expectRefundRun(trace);
  expect(trace.steps.map(({ name }) => name)).toEqual(["gpt-4.1", "refund", "gpt-4.1"]);
  expect([calls(trace)[0].result, trace.input]).toEqual([{ output: { eur: 12 } }, { message: "yes" }]);
});

test.each([false, true])("a checkpointed conversation, watched from the start: %s", async (fromTheStart) => {
  const model = await scripted(chatReply({ content: "Shall I?" }), ...REPLIES.chat);
  const agent = createAgent({ model, tools: [refund], checkpointer: new MemorySaver() });
  const adapter = new LangChainAdapter();
  await agent.invoke({ messages: HISTORY.slice(0, 1) }, { callbacks: fromTheStart ? [adapter] : [], ...THREAD });
  await agent.invoke({ messages: HISTORY.slice(2) }, { callbacks: [adapter], ...THREAD });
  await expectRefundRun(adapter.buildTrace(), fromTheStart ? 45 : 30);
  adapter.reset();
  const forbidden = rule("forbidden_tools", { tools: ["refund"] });
  expect(await verdicts(adapter.buildTrace(), forbidden)).toEqual(["missing_evidence"]);
});

test("a call that waits for approval", async () => {
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { refund: true } })];
  const model = await scripted(...REPLIES.chat);
  const agent = createAgent({ model, tools: [refund], middleware, checkpointer: new MemorySaver() });
  expect(calls(await run(agent, { messages: HISTORY }, THREAD))[0].error.type).toBe("not_run");
  await expectRefundRun(await run(agent, new Command({ resume: { decisions: [{ type: "approve" }] } }), THREAD), 15);
});

test("failed and unknown tools", async () => {
  const model = await scripted(chatCall("refund", "B1"), chatCall("invented", "A7"), REPLIES.chat[1]);
  const trace = await run(createAgent({ model, tools: [refund] }), { messages: HISTORY });
  expect(calls(trace)).toMatchObject([
    { name: "refund", error: { type: "RangeError" }, result: { error: "no order B1" } },
    { name: "invented", error: { type: "tool_error" } },
  ]);
});

test("an agent inside a tool", async () => {
  const model = await scripted(
    chatCall("delegate", "A7"),
    REPLIES.chat[0],
    chatReply({ content: "inner" }),
    REPLIES.chat[1],
  );
  const inner = createAgent({ model, tools: [refund] });
  const ask = async (_, config) => (await inner.invoke({ messages: ["do it"] }, config)).messages.at(-1).text;
  const delegate = tool(ask, { name: "delegate", description: "Asks billing", schema });
  const trace = await run(createAgent({ model, tools: [delegate] }), { messages: HISTORY });
  expect(new TraceTree(trace).allToolCalls().map(({ name }) => name)).toEqual(["delegate", "refund"]);
  const agreed = (pattern) => rule("confirmed", { tools: ["refund"], pattern });
  const checks = [rule("forbidden_tools", { tools: ["refund"] }), agreed("^yes"), agreed("do it")];
  expect(await verdicts(trace, ...checks)).toEqual(["hard_fail", "pass", "hard_fail"]);
  expect(said(trace).slice(2)).toEqual(["yes", ANSWER]);
});

test("a model on its own", async () => {
  expect(said(await run(await scripted(REPLIES.chat[1]), "Hi"))).toEqual(["Hi", ANSWER]);
});

test.each([
  { content: "", tool_calls: [], additional_kwargs: { tool_calls: REPLIES.chat[0].choices[0].message.tool_calls } },
  { content: [{ toolUse: { toolUseId: "c1", name: "refund", input: { order: "A7" } } }] },
])("a call in the earlier message %j is not dropped", async (fields) => {
  const trace = await run(await scripted(REPLIES.chat[1]), [HISTORY[0], new AIMessage(fields), HISTORY[2]]);
  expect(await verdicts(trace, rule("forbidden_tools", { tools: ["refund"] }))).not.toEqual(["pass"]);
});
