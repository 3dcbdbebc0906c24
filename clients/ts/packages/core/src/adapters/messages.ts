/**
 * One message of OpenAI's, Anthropic's, Gemini's or Ollama's chat format. Adapters are synchronous, so they cannot
 * ask the engine, whose reader this follows. The adapter tests hold the two to the same traces.
 */
import { argumentsOf, type Loose } from "./values.js";

export interface Call {
  id?: string;
  name: string;
  args?: Loose;
}
export interface Result {
  id?: string;
  name?: string;
  content: unknown;
  /** Unset when the format cannot tell. */
  failed?: boolean;
}
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  text?: string;
  refusal?: string;
  calls: Call[];
  results: Result[];
}

const ROLES = new Map<unknown, Message["role"]>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["assistant", "assistant"],
  ["model", "assistant"],
  ["tool", "tool"],
  ["function", "tool"],
]);
const TEXT = /^(input_|output_)?text$/;
const RUN_BY_PROVIDER = /^(web_search|file_search|code_interpreter|image_generation|mcp)_call$/;
// These speak of tools, but call none.
const TOOL_NOTICES = ["mcp_list_tools", "additional_tools", "tool_reference"];

export function readMessages(messages: readonly Loose[]): Message[] {
  return messages.map((message, position) => {
    try {
      return read(typeof message === "string" ? { role: "user", content: message } : message);
    } catch (error) {
      throw new TypeError(`messages[${position}]: ${(error as Error).message}`);
    }
  });
}

/** Some formats send tool results under the user's role. */
export function isUsers({ role, text, results }: Message): boolean {
  return role === "user" && (text !== undefined || results.length === 0);
}

export function wordsOf(messages: readonly Message[]): string {
  return messages.map(({ role, text, refusal }) => (role === "assistant" && (text || refusal)) || "").join("");
}

/** A tool's result that is a list of text blocks, as one text. */
export function withoutTextBlocks(content: Loose): unknown {
  const isText = Array.isArray(content) && content.length > 0 && content.every((block) => TEXT.test(block?.type));
  return isText ? content.map((block) => block.text).join("\n") : content;
}

function read(given: Loose): Message {
  const isItem = !given.role && given.type && (given.id || given.call_id);
  const role = isItem ? "tool" : ROLES.get(given.role?.toLowerCase() ?? (given.parts && "user"));
  if (!role) throw new Error(`unknown role ${JSON.stringify(given.role)}; use system, user, assistant or tool`);
  const unread = ["toolCalls", "functionCall", "toolInvocations"].find((key) => given[key]);
  if (unread) throw new Error(`\`${unread}\` is not read; use the chat format's \`content\` and \`tool_calls\``);
  const message: Message = { role, refusal: given.refusal ?? undefined, calls: [], results: [] };
  if (isItem) addPart(message, given);
  else if (role === "tool" && !given.parts) {
    const [id, name] = [given.tool_call_id ?? undefined, given.name ?? given.tool_name ?? undefined];
    message.results.push({ id, name, content: withoutTextBlocks(given.content), failed: given.is_error ?? undefined });
  } else if (role !== "system") for (const part of [given.parts ?? given.content ?? []].flat()) addPart(message, part);
  for (const call of given.tool_calls ?? (given.function_call ? [given.function_call] : [])) {
    const called = call.function ?? call.custom ?? call;
    addCall(message, call.id, called.name, called.arguments ?? called.input ?? called.args);
  }
  return message;
}

function addPart(message: Message, part: Loose): void {
  const type: string | undefined = typeof part === "string" ? "text" : part.type;
  if (type === undefined) addGeminiPart(message, part);
  else if (TEXT.test(type)) addText(message, part.text ?? part, type === "output_text" ? "" : "\n");
  else if (type === "refusal") message.refusal = (message.refusal ?? "") + part.refusal;
  else if (/(tool_use|_call)$/.test(type)) addBlockCall(message, type, part);
  else if (/(tool_result|_output)$/.test(type)) {
    const content: Loose = withoutTextBlocks(part.content ?? part.output);
    const failed = /_tool_result_error$/.test(content?.type) || part.status === "error" || (part.is_error ?? undefined);
    message.results.push({ id: part.tool_use_id ?? part.call_id ?? part.toolCallId, content, failed });
  } else if (/call|tool/.test(type) && !TOOL_NOTICES.includes(type)) {
    throw new Error(`content of type "${type}" is not read; put calls in \`tool_calls\``);
  }
}

function addText(message: Message, text: unknown, separator: string): void {
  if (typeof text === "string") message.text = message.text === undefined ? text : message.text + separator + text;
}

function addCall(message: Message, id: string | undefined, name: string | undefined, args: unknown): void {
  if (!name) throw new Error("a tool call has no name");
  message.calls.push({ id: id ?? undefined, name, args: argumentsOf(args) });
}

/** A tool that the provider ran itself is named by its type, and may carry its own result. */
function addBlockCall(message: Message, type: string, part: Loose): void {
  const id = part.call_id ?? part.id;
  const hosted = /(tool_call|tool_use|function_call)$/.test(type) ? undefined : type.replace(/_call$/, "");
  addCall(message, id, part.name ?? hosted, part.arguments ?? part.input ?? part.args ?? part.action);
  const failed = Boolean(part.error) || part.status === "failed";
  if (failed || (part.output ?? null) !== null || (RUN_BY_PROVIDER.test(type) && part.status === "completed")) {
    message.results.push({ id, content: part.error || part.output, failed });
  }
}

function addGeminiPart(message: Message, part: Loose): void {
  const call = part.functionCall ?? part.function_call ?? part.toolCall;
  const answer = part.functionResponse ?? part.function_response ?? part.toolResponse;
  const ran = part.codeExecutionResult;
  // Gemini leaves empty arguments out.
  if (call) addCall(message, call.id, call.name ?? call.toolType?.toLowerCase(), call.args ?? {});
  else if (answer) {
    const { id, name, response } = answer;
    message.results.push({ id, name, content: response, failed: Boolean(response?.error) });
  } else if (part.executableCode) addCall(message, undefined, "code_execution", part.executableCode);
  else if (ran) message.results.push({ name: "code_execution", content: ran, failed: ran.outcome !== "OUTCOME_OK" });
  else if (!part.thought) addText(message, part.text, "");
}
