import { messageOf } from "../errors.js";
import { known } from "../options.js";
import type { Step, Trace } from "../proto.js";
import { BaseAdapter } from "./base.js";
import { type Activity, chatMessages, type Run, recordRuns, toolResult } from "./langchain-runs.js";
import { wordsOf } from "./messages.js";
import { failure, modelResult, Recording } from "./recording.js";
import { asData, type Loose, parsed, sumOf, tokensOf } from "./values.js";

interface Started {
  run: Run;
  isRoot: boolean;
  /** Whether what starts inside it is inside a tool. */
  holdsToolWork: boolean;
  activity?: Activity;
}

/** LangChain and LangGraph. Pass it in `callbacks`, to one call or to each turn of a conversation. */
export class LangChainAdapter extends BaseAdapter {
  readonly name = "attest";
  /** LangChain would otherwise call it in the background, after `invoke` has returned. */
  readonly awaitHandlers = true;
  #runs: Run[] = [];
  #started = new Map<string | undefined, Started>();
  #seen: { threadId?: string; structured?: unknown; startMs?: number; endMs?: number } = {};

  reset(): void {
    this.#runs = [];
    this.#started = new Map();
    this.#seen = {};
  }

  /** LangChain copies handlers, and every copy has to record here. */
  copy(): this {
    return this;
  }

  buildTrace(options?: { costUsd?: number; model?: string }): Trace {
    const { costUsd, model } = known(options, "costUsd", "model");
    const { threadId, structured, startMs, endMs } = this.#seen;
    const recording = new Recording();
    const { question, answer = null } = recordRuns(this.#runs, recording);
    const activities = this.#runs.flatMap((run) => run.activities);
    const models = activities.filter(({ step }) => step.type === "llm_call");
    const answered = models.filter(({ step }) => !step.error);
    const showsEveryCall =
      activities.some(({ step }) => step.type === "tool_call") || (models.length > 0 && answered.every((m) => m.reply));
    const input = question === undefined ? undefined : { message: question };
    return recording.build(
      { agent_id: this.agentId, conversation_id: threadId, input, output: { message: answer, structured } },
      {
        total_tokens: sumOf(answered.map(({ step }) => step.result?.tokens as number | undefined)),
        cost_usd: costUsd,
        latency_ms: startMs && endMs && endMs - startMs,
        model: model ?? (models.at(-1)?.step.args?.model as string | undefined),
        tool_calls_recorded: showsEveryCall ? undefined : false,
      },
    );
  }

  handleChainStart(_chain: unknown, inputs: Loose, id: string, parent?: string, _tags?: unknown, metadata?: Loose) {
    const { run, isRoot } = this.#start(id, parent);
    if (!isRoot) return;
    run.prompt = chatMessages(inputs?.input ?? inputs?.messages ?? inputs?.query ?? inputs?.question ?? inputs);
    this.#seen.threadId ??= metadata?.thread_id?.toString();
  }

  handleChainEnd(outputs: Loose, id: string) {
    const started = this.#end(id);
    if (!started?.isRoot) return;
    const last = outputs?.messages?.at?.(-1) ?? outputs?.output ?? outputs?.result ?? outputs?.text ?? outputs?.answer;
    started.run.answer = typeof last === "string" ? last : wordsOf(chatMessages(last ?? outputs) ?? []) || undefined;
    this.#seen.structured = asData(outputs?.structuredResponse);
  }

  handleChatModelStart(_model: unknown, prompts: unknown[], id: string, parent?: string, ...more: Loose[]) {
    const [extra, , metadata] = more;
    const model: string | undefined = metadata?.ls_model_name ?? extra?.invocation_params?.model;
    const step: Step = { type: "llm_call", name: model ?? "llm", args: model ? { model } : undefined };
    this.#begin(id, parent, step).prompt = chatMessages(prompts[0]);
  }

  handleLLMStart(model: unknown, prompts: string[], id: string, parent?: string, ...more: Loose[]) {
    this.handleChatModelStart(model, prompts, id, parent, ...more);
  }

  handleLLMEnd(output: Loose, id: string) {
    const activity = this.#end(id)?.activity;
    if (!activity) return;
    const generation = output.generations?.[0]?.[0];
    activity.reply = chatMessages(generation?.message ?? { role: "assistant", content: generation?.text });
    const tokens = tokensOf(generation?.message?.usage_metadata ?? output.llmOutput?.tokenUsage);
    activity.step.result = modelResult(wordsOf(activity.reply ?? []) || undefined, undefined, tokens);
  }

  handleToolStart(tool: Loose, input: unknown, id: string, parent?: string, ...more: Loose[]) {
    const [, , runName, tool_call_id] = more;
    const given = parsed(asData(input));
    const args = typeof given === "object" && !Array.isArray(given) ? given : { input: given };
    this.#begin(id, parent, { type: "tool_call", name: tool?.name ?? runName ?? "tool", args, tool_call_id });
  }

  handleToolEnd(output: Loose, id: string) {
    const step = this.#end(id)?.activity?.step;
    if (!step) return;
    // A LangGraph tool may return a Command, with its message inside.
    const message = output?.update?.messages?.at?.(-1) ?? output;
    const isMessage = message?.tool_call_id !== undefined;
    const failed = isMessage && message.status === "error";
    step.result = toolResult(isMessage ? message.content : output, failed);
    step.tool_call_id ??= message?.tool_call_id;
    if (failed) step.error = failure("tool_error", String(message.content));
  }

  handleRetrieverStart(_retriever: unknown, query: string, id: string, parent?: string, ...more: Loose[]) {
    this.#begin(id, parent, { type: "retrieval", name: more[2] ?? "retrieval", args: { query } });
  }

  handleRetrieverEnd(found: Loose[], id: string) {
    const step = this.#end(id)?.activity?.step;
    const documents = found.map(({ pageContent, metadata }) => ({ text: pageContent, metadata: asData(metadata) }));
    if (step) step.result = { documents };
  }

  handleChainError(error: Loose, id: string) {
    const started = this.#end(id);
    if (started?.isRoot) started.run.failed = true;
    const step = started?.activity?.step;
    if (step) step.error = failure(error?.name ?? "error", messageOf(error));
    if (step?.type === "tool_call") step.result = toolResult(messageOf(error), true);
  }

  readonly handleLLMError = this.handleChainError;
  readonly handleToolError = this.handleChainError;
  readonly handleRetrieverError = this.handleChainError;

  #start(id: string, parentId: string | undefined, isChain = true): Started {
    const parent = this.#started.get(parentId);
    const run = parent?.run ?? { activities: [], isChain };
    const started = { run, isRoot: !parent, holdsToolWork: parent?.holdsToolWork ?? false };
    if (!parent) this.#runs.push(run);
    this.#seen.startMs ??= this.nowMs();
    this.#started.set(id, started);
    return started;
  }

  #begin(id: string, parentId: string | undefined, step: Step): Activity {
    const started = this.#start(id, parentId, false);
    started.activity = { step: { ...step, started_at_ms: this.nowMs() }, inTool: started.holdsToolWork };
    started.holdsToolWork ||= step.type !== "llm_call";
    started.run.activities.push(started.activity);
    return started.activity;
  }

  #end(id: string): Started | undefined {
    const started = this.#started.get(id);
    this.#seen.endMs = this.nowMs();
    if (started?.activity) started.activity.step.ended_at_ms = this.#seen.endMs;
    return started;
  }
}
