// Compiled, never run: the adapters fit the libraries' own types.
import type { Callbacks } from "@langchain/core/callbacks/manager";
import type { ChatCompletion, ChatCompletionMessageParam } from "openai/resources";
import { LangChainAdapter, OpenAIAdapter } from "../../packages/core/src/index.js";

export const callbacks: Callbacks = [new LangChainAdapter()];

export function convert(response: ChatCompletion, inputMessages: ChatCompletionMessageParam[]) {
  return new OpenAIAdapter().traceFromResponse(response, { inputMessages });
}
