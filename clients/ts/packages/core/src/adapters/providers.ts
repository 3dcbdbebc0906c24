import type { JsonObject } from "../proto.js";
import { ResponseAdapter } from "./base.js";
import type { Loose } from "./values.js";

/** Chat Completions and Responses. `structuredOutput`, or what the SDK's `parse` gave, is `output.structured`. */
export class OpenAIAdapter extends ResponseAdapter {
  protected readonly provider = "openai";

  /** The SDK may define `output_parsed` as a getter that a copy would not see. */
  protected override plain(response: Loose): JsonObject {
    return { ...response, output_parsed: response.output_parsed };
  }
}

export class AnthropicAdapter extends ResponseAdapter {
  protected readonly provider = "anthropic";
}

export class OllamaAdapter extends ResponseAdapter {
  protected readonly provider = "ollama";
}

/** Calls that the library made by itself (automatic function calling) are steps too. */
export class GeminiAdapter extends ResponseAdapter {
  protected readonly provider = "gemini";

  /** The headers of the HTTP reply are no part of the run. */
  protected override plain({ sdkHttpResponse: _, ...response }: Loose): JsonObject {
    return response;
  }
}
