// Compiled, never run: the adapters fit the libraries' own types.
import type { Callbacks } from "@langchain/core/callbacks/manager";
import type { run } from "@openai/agents";
import type { generateText } from "ai";
import type { ChatCompletion, ChatCompletionMessageParam } from "openai/resources";
import { AISDKAdapter, LangChainAdapter, OpenAIAdapter, OpenAIAgentsAdapter } from "../../packages/core/src/index.js";

export const callbacks: Callbacks = [new LangChainAdapter()];

export function convert(response: ChatCompletion, inputMessages: ChatCompletionMessageParam[]) {
  return new OpenAIAdapter().traceFromResponse(response, { inputMessages });
}

export function convertResults(
  result: Awaited<ReturnType<typeof run>>,
  generated: Awaited<ReturnType<typeof generateText>>,
) {
  return [new OpenAIAgentsAdapter().traceFromResult(result), new AISDKAdapter().traceFromResult(generated)];
}
