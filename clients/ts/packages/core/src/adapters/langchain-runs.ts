/** LangChain's messages, and the runs that its callbacks describe, as a recording. */
import type { Step } from "../proto.js";
import { isUsers, type Message, readMessages, withoutTextBlocks, wordsOf } from "./messages.js";
import { failure, type Recording } from "./recording.js";
import { asData, type Loose, parsed } from "./values.js";

/** A model call, a tool call or a retrieval. */
export interface Activity {
  step: Step;
  /** What a tool says to a model is no part of the conversation. */
  inTool: boolean;
  prompt?: Message[];
  reply?: Message[];
}
/** One top-level invocation. */
export interface Run {
  activities: Activity[];
  isChain: boolean;
  prompt?: Message[];
  answer?: string;
  failed?: boolean;
}

const ROLES: Record<string, string> = { human: "user", ai: "assistant" };
const KEPT_BLOCKS = ["text", "server_tool_call", "server_tool_call_result"];

export function toolResult(content: unknown, failed: boolean): Loose {
  return { [failed ? "error" : "output"]: parsed(withoutTextBlocks(asData(content))) ?? null };
}

/** Messages that cannot be read count as not recorded. */
export function chatMessages(messages: unknown): Message[] | undefined {
  try {
    return readMessages([messages].flat().map(chatMessage));
  } catch {
    return undefined;
  }
}

function chatMessage(given: Loose): unknown {
  if (typeof given === "string") return given;
  const message = Array.isArray(given) ? { role: given[0], content: given[1] } : given;
  if (message.tool_call_id !== undefined) {
    const is_error = message.status === "error";
    return {
      role: "tool",
      tool_call_id: message.tool_call_id,
      content: toolResult(message.content, is_error),
      is_error,
    };
  }
  const blocks = message.contentBlocks?.filter((block: Loose) => KEPT_BLOCKS.includes(block.type));
  const role = message.role ?? message.type;
  return asData({
    role: ROLES[role] ?? role,
    content:
      blocks?.map((block: Loose) => ({ ...block, type: block.type.replace("call_result", "result") })) ??
      message.content,
    tool_calls: [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])],
  });
}

/** Returns the first question and the last answer. */
export function recordRuns(runs: readonly Run[], recording: Recording): { question?: string; answer?: string } {
  const unrun = requestsThatNoToolRan(runs.flatMap((run) => run.activities));
  const requests: Step[] = [];
  let question: string | undefined;
  let answer: string | undefined;
  let heardHistory = false;
  for (const run of runs) {
    const speakers = run.activities.filter(({ step, inTool }) => step.type === "llm_call" && !inTool);
    const asked = lastQuestion(run.prompt) ?? lastQuestion(speakers[0]?.prompt);
    // A model's prompt may show history that the run's own input leaves out.
    const prompts = [speakers[0]?.prompt, ...speakers.slice(1).map(({ prompt }) => upToQuestion(prompt)), run.prompt];
    const [opening = []] = prompts
      .filter((prompt) => prompt && lastQuestion(prompt) === asked)
      .sort((a = [], b = []) => spoken(b) - spoken(a));
    if (heardHistory) for (const message of news(opening).filter(isUsers)) recording.say("user", message.text);
    else recording.replay(withoutCalls(opening, run.activities));
    heardHistory ||= opening.length > 0;
    question ??= asked;
    answer = undefined;
    let said: string | undefined;
    for (const activity of run.activities) {
      const { step, prompt, reply = [] } = activity;
      for (const result of news(prompt ?? []).flatMap(({ results }) => results)) recording.answer(result);
      recording.add({ ...step });
      if (step.type === "llm_call" && !activity.inTool) {
        answer = wordsOf(reply) || undefined;
        // A router or a grader has a prompt of its own, and its reply goes to the program.
        if (answer && prompt?.some(({ text }) => text === asked)) {
          recording.say("assistant", answer);
          said = answer;
        }
      }
      const made = reply.flatMap(({ calls }) => calls.filter((call) => unrun.has(call)).map((c) => recording.call(c)));
      if (run.isChain) requests.push(...made);
      for (const result of reply.flatMap(({ results }) => results)) recording.answer(result);
    }
    answer = run.failed ? undefined : (run.answer ?? answer);
    if (answer && answer !== said) recording.say("assistant", answer);
  }
  for (const step of requests.filter((request) => recording.waiting.has(request))) {
    step.error = failure("not_run", "the model asked for this call, and nothing shows that it ran");
  }
  return { question, answer };
}

function requestsThatNoToolRan(activities: readonly Activity[]): Set<unknown> {
  const open = new Set<Message["calls"][number]>();
  for (const { step, reply = [] } of activities) {
    for (const call of reply.flatMap(({ calls }) => calls)) open.add(call);
    if (step.type !== "tool_call") continue;
    const id = step.tool_call_id;
    const request = [...open].findLast((call) => (id && call.id ? call.id === id : call.name === step.name));
    if (request) open.delete(request);
  }
  return open;
}

/** A resumed graph runs its tools first, and its next prompt lists those calls again. */
function withoutCalls(history: readonly Message[], activities: readonly Activity[]): Message[] {
  const firstModel = activities.findIndex(({ step }) => step.type === "llm_call");
  const ran = new Set(activities.slice(0, Math.max(firstModel, 0)).map(({ step }) => step.tool_call_id));
  const isNew = ({ id }: { id?: string }) => id === undefined || !ran.has(id);
  return history.map((each) => ({ ...each, calls: each.calls.filter(isNew), results: each.results.filter(isNew) }));
}

function lastQuestion(prompt: readonly Message[] = []): string | undefined {
  return prompt.findLast(isUsers)?.text;
}

function upToQuestion(prompt: Message[] | undefined): Message[] | undefined {
  return prompt?.slice(0, prompt.findLastIndex(isUsers) + 1);
}

/** What came after the model last spoke. */
function news(prompt: readonly Message[]): Message[] {
  return prompt.slice(prompt.findLastIndex(({ role }) => role === "assistant") + 1);
}

function spoken(prompt: readonly Message[]): number {
  return prompt.filter(({ role }) => role !== "system").length;
}
