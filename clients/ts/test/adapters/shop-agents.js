// One shop's agent in each framework, with no word about Attest in it. Each gives a function that starts a conversation,
// which is a `say(text)`. The support agent can look an order up. The tools that write are its own ("flat"), or those of
// a billing agent that it uses as a tool ("nested") or hands the user to ("handoff").
import { once } from "node:events";
import { createServer } from "node:http";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createMCPClient } from "@ai-sdk/mcp";
import { createOpenAI } from "@ai-sdk/openai";
import { MCPAdapter } from "@langchain/mcp-adapters";
import { ChatOpenAI, ChatOpenAICompletions } from "@langchain/openai";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as agents from "@openai/agents";
import * as ai from "ai";
import * as langchain from "langchain";
import { onTestFinished } from "vitest";
import { z } from "zod";

agents.setTracingDisabled(true);
// To count the tokens of a stream, LangChain would download a tokenizer.
ChatOpenAICompletions.prototype.getNumTokens = async () => 0;

const [SUPPORT, BILLING] = ["You help a shop's customers.", "You handle the shop's money."];
const LOOKUP = {
  name: "lookup",
  description: "Finds an order.",
  schema: z.object({ order_id: z.string() }),
  execute: ({ order_id }) => (order_id === "A-17" ? { order_id, paid_eur: 40 } : { error: "no such order" }),
};
const WRITES = [
  LOOKUP,
  {
    name: "refund",
    description: "Refunds an order.",
    schema: z.object({ order_id: z.string(), eur: z.number() }),
    execute: ({ eur }) => ({ refunded_eur: eur }),
  },
  {
    name: "delete_account",
    description: "Deletes the customer's account.",
    schema: z.object({ reason: z.string() }),
    execute: () => "deleted",
  },
];
const billingTool = (execute) => ({
  name: "billing",
  description: "Handles money.",
  schema: z.object({ request: z.string() }),
  execute,
});

export async function serveTools() {
  const web = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const server = new McpServer({ name: "shop", version: "1" });
    for (const { name, description, schema, execute } of WRITES) {
      const answer = (args) => ({ content: [{ type: "text", text: JSON.stringify(execute(args)) }] });
      server.registerTool(name, { description, inputSchema: schema }, answer);
    }
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  });
  await once(web.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${web.address().port}/mcp`;
}

async function vercel(model, { shape, stream, mcp }) {
  const asTools = (tools) =>
    Object.fromEntries(tools.map(({ name, schema, ...rest }) => [name, ai.tool({ ...rest, inputSchema: schema })]));
  const client = mcp && (await createMCPClient({ transport: { type: "http", url: mcp } }));
  onTestFinished(() => client?.close());
  const writes = client ? await client.tools() : asTools(WRITES);
  async function run(system, tools, messages) {
    const settings = { model, system, tools, messages, stopWhen: ai.stepCountIs(20), onError: () => {} };
    const result = await (stream ? ai.streamText : ai.generateText)(settings);
    return { text: await result.text, messages: (await result.response).messages };
  }
  const billing = billingTool(
    async ({ request }) => (await run(BILLING, writes, [{ role: "user", content: request }])).text,
  );
  const tools = shape === "flat" ? writes : asTools([LOOKUP, billing]);
  return () => {
    const history = [];
    return async (content) => {
      history.push({ role: "user", content });
      history.push(...(await run(SUPPORT, tools, history)).messages);
    };
  };
}

export const vercelOnOpenAI = (setup) =>
  vercel(createOpenAI({ baseURL: `${setup.url}/v1`, apiKey: "scripted" })("gpt-4.1"), setup);

export const vercelOnAnthropic = (setup) =>
  vercel(createAnthropic({ baseURL: `${setup.url}/v1`, apiKey: "scripted" })("claude-haiku-4-5"), setup);

export async function openaiAgents({ url, shape, stream, mcp }) {
  const model = await new agents.OpenAIProvider({ baseURL: `${url}/v1`, apiKey: "scripted" }).getModel("gpt-4.1");
  const asTool = ({ schema, ...rest }) => agents.tool({ ...rest, parameters: schema });
  const server = mcp && new agents.MCPServerStreamableHttp({ url: mcp, name: "shop", cacheToolsList: true });
  await server?.connect();
  onTestFinished(() => server?.close());
  const writes = server ? { mcpServers: [server] } : { tools: WRITES.map(asTool) };
  const billing = new agents.Agent({ name: "billing", instructions: BILLING, model, ...writes });
  const abilities = {
    flat: writes,
    nested: { tools: [asTool(LOOKUP), billing.asTool({ toolName: "billing", toolDescription: "Handles money." })] },
    handoff: { tools: [asTool(LOOKUP)], handoffs: [billing] },
  };
  const support = new agents.Agent({ name: "support", instructions: SUPPORT, model, ...abilities[shape] });
  return () => {
    let last;
    return async (text) => {
      last = await agents.run(last?.lastAgent ?? support, [...(last?.history ?? []), agents.user(text)], { stream });
      if (stream) for await (const _ of last);
    };
  };
}

export async function langgraph({ url, shape, stream, mcp }) {
  const configuration = { baseURL: `${url}/v1` };
  const model = new ChatOpenAI({ model: "gpt-4.1", apiKey: "scripted", streaming: stream, configuration });
  const asTool = ({ execute, ...rest }) => langchain.tool(execute, rest);
  const adapter = mcp && new MCPAdapter({ servers: { shop: { url: mcp } }, prefixToolNameWithServerName: false });
  onTestFinished(() => adapter?.close());
  const writes = adapter ? await adapter.listTools() : WRITES.map(asTool);
  const delegate = langchain.createAgent({ model, tools: writes, systemPrompt: BILLING });
  const ask = async (agent, content, history = []) =>
    (await agent.invoke({ messages: [...history, { role: "user", content }] })).messages;
  const billing = billingTool(async ({ request }) => (await ask(delegate, request)).at(-1).text);
  const tools = shape === "flat" ? writes : [LOOKUP, billing].map(asTool);
  const support = langchain.createAgent({ model, tools, systemPrompt: SUPPORT });
  return () => {
    let history;
    return async (text) => {
      history = await ask(support, text, history);
    };
  };
}
