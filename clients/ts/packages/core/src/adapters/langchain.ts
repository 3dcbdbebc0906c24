import { messageOf } from "../errors.js";
import { isPlainObject } from "../json.js";
import { known } from "../options.js";
import type { JsonObject, Trace } from "../proto.js";
import { BaseAdapter } from "./base.js";
import { unreadTrace } from "./unread.js";
import { asData, type Loose } from "./values.js";

// How deep in a callback's value LangChain puts messages.
const MESSAGE_DEPTH = 5;

/**
 * LangChain and LangGraph. Pass it in `callbacks`, to one call or to each turn of a conversation.
 * It keeps each callback as an event, and the engine makes the trace from them.
 */
export class LangChainAdapter extends BaseAdapter {
  readonly name = "attest";
  /** LangChain would otherwise call it in the background, after `invoke` has returned. */
  readonly awaitHandlers = true;
  #events: JsonObject[] = [];
  /** Whether each run that has started is outside every other. */
  #isRoot = new Map<string | undefined, boolean>();
  /** Each prompt repeats the conversation, so its messages are kept once, as JSON text, and named by position. */
  #messages = new Map<string, number>();

  reset(): void {
    this.#events = [];
    this.#isRoot = new Map();
    this.#messages = new Map();
  }

  /** LangChain copies handlers, and every copy has to record here. */
  copy(): this {
    return this;
  }

  buildTrace(options?: { costUsd?: number; model?: string }): Trace {
    const { costUsd, model } = known(options, "costUsd", "model");
    const messages = [...this.#messages.keys()].map((text) => JSON.parse(text));
    const source = { format: "langchain", events: [...this.#events], messages, cost_usd: costUsd, model };
    return unreadTrace(source, this.agentId);
  }

  handleChainStart(_chain: unknown, inputs: unknown, id: string, parent?: string, ...more: Loose[]) {
    const data = this.#isRoot.has(parent) ? undefined : plain(inputs);
    this.#start("chain", id, parent, more[1], { data });
  }

  handleChainEnd(outputs: unknown, id: string) {
    this.#end(id, this.#isRoot.get(id) ? outputs : undefined);
  }

  handleChatModelStart(_model: unknown, prompts: unknown[], id: string, parent?: string, ...more: Loose[]) {
    const [extra, , metadata] = more;
    const data = [prompts[0]].flat().map((message) => {
      const text = JSON.stringify(plain(message));
      if (!this.#messages.has(text)) this.#messages.set(text, this.#messages.size);
      return this.#messages.get(text);
    });
    this.#start("model", id, parent, metadata, { name: extra?.invocation_params?.model, data });
  }

  handleToolStart(tool: Loose, input: unknown, id: string, parent?: string, ...more: Loose[]) {
    const [, metadata, runName, call_id] = more;
    this.#start("tool", id, parent, metadata, { name: tool?.name ?? runName, data: asData(input), call_id });
  }

  handleRetrieverStart(_retriever: unknown, query: string, id: string, parent?: string, ...more: Loose[]) {
    this.#start("retrieval", id, parent, more[1], { name: more[2], data: asData(query) });
  }

  handleChainError(error: Loose, id: string) {
    const data = { type: error?.name, message: messageOf(error) };
    this.#events.push({ event: "error", id, time_ms: this.nowMs(), data });
  }

  readonly handleLLMStart = this.handleChatModelStart;
  readonly handleLLMEnd = (output: unknown, id: string) => this.#end(id, output);
  readonly handleToolEnd = this.handleLLMEnd;
  readonly handleRetrieverEnd = this.handleLLMEnd;
  readonly handleLLMError = this.handleChainError;
  readonly handleToolError = this.handleChainError;
  readonly handleRetrieverError = this.handleChainError;

  #start(event: string, id: string, parent_id: string | undefined, given: Loose, members: JsonObject): void {
    const { ls_model_name, lc_agent_name, thread_id } = given ?? {};
    const metadata = asData({ ls_model_name, lc_agent_name, thread_id });
    this.#isRoot.set(id, !this.#isRoot.has(parent_id));
    this.#events.push({ event, id, parent_id, time_ms: this.nowMs(), metadata, ...members });
  }

  #end(id: string, output: unknown): void {
    this.#events.push({ event: "end", id, time_ms: this.nowMs(), data: plain(output) });
  }
}

/** A JSON copy, with each message as its own members: LangChain's `toJSON` would describe a constructor call. */
function plain(value: unknown): unknown {
  return asData(withPlainMessages(value, MESSAGE_DEPTH));
}

function withPlainMessages(value: Loose, depth: number): unknown {
  if (typeof value?._getType === "function") {
    const { role, name, tool_calls, invalid_tool_calls, tool_call_id, status } = value;
    const { additional_kwargs, usage_metadata, response_metadata } = value;
    const content = (tool_call_id === undefined && value.contentBlocks) || value.content;
    const calls = { tool_calls, invalid_tool_calls, tool_call_id, status, additional_kwargs };
    const model = { model_name: response_metadata?.model_name, model_provider: response_metadata?.model_provider };
    return { type: value._getType(), role, name, content, ...calls, usage_metadata, response_metadata: model };
  }
  if (depth === 0) return value;
  if (Array.isArray(value)) return value.map((item) => withPlainMessages(item, depth - 1));
  if (value?.lg_name === "Command") return { update: withPlainMessages(value.update, depth - 1) };
  // A streamed generation is an instance of a class.
  if (!isPlainObject(value) && typeof value?.message?._getType !== "function") return value;
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, withPlainMessages(each, depth - 1)]));
}
