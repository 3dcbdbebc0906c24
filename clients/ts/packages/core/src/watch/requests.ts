/**
 * Tells a model call from other traffic. This is the one rule of the engine's (`traffic/routes.py`) that is repeated
 * here, so that a live call waits for no request to it, and other traffic never reaches it.
 */
import { isProviderHost } from "../egress.js";

/** With names in lower case. */
export type HeaderMap = Record<string, string | string[] | undefined>;

export interface HttpRequest {
  method: string;
  url: string;
  headers: HeaderMap;
  body: Buffer;
}

// Paths that only a model's API has.
const CERTAIN =
  /\/chat\/completions$|\/(?:deployments|models)\/[^/]+(?:\/(?:responses|embeddings)|(?::|%3A)(?:(?:streamG|g)enerateContent|(?:streamR|r)awPredict|embedContent|batchEmbedContents|countTokens))$|\/model\/.+\/(?:invoke|converse)[\w-]*$|\/agentAliases\/.+\/text$/;
// Other services have these too, so the request has to name a model, or come from a model's SDK.
const POSSIBLE =
  /\/(?:responses(?:\/compact|\/input_tokens)?|v1\/messages(?:\/count_tokens)?|embeddings|conversations(?:\/[^/]+\/items)?|api\/(?:chat|generate)|v2\/chat|v1\/completions|ai\/language-model)$/;
const SDK = /OpenAI\/|Agents\/|Anthropic|ai-sdk\/(?:openai|anthropic|gateway)/;
// The OpenAI Agents SDK uploads its own traces here.
const TELEMETRY = "/traces/ingest";
// A simulated world may have a resource such as /messages, which is no model's.
const WORLD = /^(?:http:)?\/\/127\.0\.0\.1(?::\d+)?\/[0-9a-f]{32}\/world\//;

const pathOf = (url: string) => url.replace(/\/*(?:\?.*)?$/s, "");
const isAtProvider = (url: string) => isProviderHost(/\/\/([^/:?]*)/.exec(url)?.[1] ?? "") && !url.includes(TELEMETRY);

/** Judged without the body, which for other traffic is never read. */
export function mayBeModelCall(method: string, url: string): boolean {
  if (WORLD.test(url)) return false;
  return isSurelyModelCall(method, url) || isAtProvider(url) || (method === "POST" && POSSIBLE.test(pathOf(url)));
}

/** For a request whose body cannot be looked at. */
export function isSurelyModelCall(method: string, url: string): boolean {
  if (WORLD.test(url)) return false;
  const path = pathOf(url);
  return method === "POST" && (CERTAIN.test(path) || /\/v1\/(?:messages|responses)$/.test(path) || isAtProvider(url));
}

export function isModelCall({ method, url, headers, body }: HttpRequest): boolean {
  if (!mayBeModelCall(method, url)) return false;
  return CERTAIN.test(pathOf(url)) || isAtProvider(url) || SDK.test(`${headers["user-agent"]}`) || namesModel(body);
}

export function isModelSocket(url: string): boolean {
  return /\/v1\/(?:realtime|responses)$|\/openai\/realtime$|BidiGenerateContent/.test(pathOf(url)) || isAtProvider(url);
}

/** Those that may carry a key, which the engine then keeps out of a fixture. */
export function secretHeaders(headers: HeaderMap): Record<string, string> {
  const found = Object.entries(headers).filter(([name]) => /auth|key|token|secret|cookie/.test(name));
  return Object.fromEntries(found.map(([name, value]) => [name, `${value}`]));
}

function namesModel(body: Buffer): boolean {
  try {
    return "model" in JSON.parse(body.toString());
  } catch {
    return false;
  }
}
