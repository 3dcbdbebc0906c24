import type { JsonObject, Trace } from "../proto.js";
import { ChatAdapter, type ResponseOptions } from "./base.js";
import { asData, type Loose, sumOf, type Tokens, tokensOf } from "./values.js";

/** Chat Completions and Responses. `structuredOutput`, or what the SDK's `parse` gave, is `output.structured`. */
export class OpenAIAdapter extends ChatAdapter {
  protected messages(response: Loose): unknown[] | undefined {
    if (response.object === "response") return response.output ?? [];
    const message = response.choices?.[0]?.message;
    return message && [{ ...message, role: "assistant" }];
  }

  protected override buildOutput(response: Loose, message: string, options: ResponseOptions): JsonObject {
    const structured = options.structuredOutput ?? response.choices?.[0]?.message.parsed ?? response.output_parsed;
    return { message, structured: asData(structured ?? {}) };
  }
}

export class AnthropicAdapter extends ChatAdapter {
  protected messages({ content }: Loose): unknown[] | undefined {
    return Array.isArray(content) ? [{ role: "assistant", content }] : undefined;
  }

  /** Anthropic counts the cached part of a prompt apart from `input_tokens`. */
  protected override tokens({ usage }: Loose): Tokens {
    const { input: fresh, output } = tokensOf(usage);
    const input = sumOf([fresh, usage?.cache_creation_input_tokens ?? 0, usage?.cache_read_input_tokens ?? 0]);
    return { input, output, total: sumOf([input, output]) };
  }
}

export class OllamaAdapter extends ChatAdapter {
  protected messages({ message }: Loose): unknown[] | undefined {
    return message && [{ ...message, role: "assistant" }];
  }

  protected override tokens(response: unknown): Tokens {
    return tokensOf(response);
  }
}

/** Calls that the library made by itself (automatic function calling) are steps too. */
export class GeminiAdapter extends ChatAdapter {
  override traceFromResponse(response: unknown, options?: ResponseOptions): Trace {
    const trace = super.traceFromResponse(response, options);
    // The library reports the usage of its last request only.
    if (automaticHistory(response)) delete trace.metadata?.total_tokens;
    return trace;
  }

  protected messages(response: Loose): unknown[] | undefined {
    const candidate = response.candidates?.[0];
    if (!(candidate || response.promptFeedback || response.text)) return undefined;
    const parts = candidate?.content?.parts ?? [{ text: response.text }];
    return [{ role: "model", parts: [...searches(candidate?.groundingMetadata), ...parts] }];
  }

  protected override history(response: unknown, sent: Loose[]): unknown[] {
    const isBarePart = (item: Loose) => typeof item === "object" && !item.role && !item.parts;
    return (automaticHistory(response) ?? sent).map((item) => (isBarePart(item) ? { parts: [item] } : item));
  }

  protected override tokens(response: Loose): Tokens {
    return tokensOf(response.usageMetadata);
  }

  protected override extractModel(response: Loose, options: ResponseOptions): string | undefined {
    return options.model ?? response.modelVersion;
  }

  protected override extractInput(inputMessages: Loose[] | undefined): JsonObject | undefined {
    const text = inputMessages?.length === 1 && (inputMessages[0].content ?? inputMessages[0]);
    return typeof text === "string" ? { text } : super.extractInput(inputMessages);
  }
}

function automaticHistory(response: Loose): Loose[] | undefined {
  const history: Loose[] | undefined = response.automaticFunctionCallingHistory;
  return history?.some((item) => item.parts?.some((part: Loose) => part.functionResponse)) ? history : undefined;
}

/** The parts that would stand for a Google search, which a reply shows only as grounding metadata. */
function searches(grounding: Loose): unknown[] {
  if (!grounding?.webSearchQueries?.length) return [];
  return [
    { functionCall: { name: "google_search", args: { queries: grounding.webSearchQueries } } },
    { functionResponse: { name: "google_search", response: { sources: grounding.groundingChunks ?? null } } },
  ];
}
