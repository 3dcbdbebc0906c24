/** Tells a model call from other traffic, as the engine's `traffic/model_calls.py` does, and with its patterns. */
import { isProviderHost } from "../egress.js";
import {
  CERTAIN_PATH,
  HOST_IN_URL,
  LIKELY_PATH,
  POSSIBLE_PATH,
  SDK_USER_AGENT,
  TELEMETRY_PATH,
  WEBSOCKET_PATH,
  WORLD_URL,
} from "../rules.generated.js";

/** With names in lower case. */
export type HeaderMap = Record<string, string | string[] | undefined>;

export interface HttpRequest {
  method: string;
  url: string;
  headers: HeaderMap;
  body: Buffer;
}

const pathOf = (url: string) => url.replace(/\/*(?:\?.*)?$/s, "");
const isAtProvider = (url: string) => isProviderHost(HOST_IN_URL.exec(url)?.[1] ?? "") && !url.includes(TELEMETRY_PATH);

/** Judged without the body, which for other traffic is never read. */
export function mayBeModelCall(method: string, url: string): boolean {
  if (WORLD_URL.test(url)) return false;
  return isSurelyModelCall(method, url) || isAtProvider(url) || (method === "POST" && POSSIBLE_PATH.test(pathOf(url)));
}

/** For a request whose body cannot be looked at. */
export function isSurelyModelCall(method: string, url: string): boolean {
  if (WORLD_URL.test(url)) return false;
  const path = pathOf(url);
  return method === "POST" && (CERTAIN_PATH.test(path) || LIKELY_PATH.test(path) || isAtProvider(url));
}

export function isModelCall({ method, url, headers, body }: HttpRequest): boolean {
  if (!mayBeModelCall(method, url)) return false;
  return (
    CERTAIN_PATH.test(pathOf(url)) ||
    isAtProvider(url) ||
    SDK_USER_AGENT.test(`${headers["user-agent"]}`) ||
    namesModel(body)
  );
}

export function isModelSocket(url: string): boolean {
  return WEBSOCKET_PATH.test(pathOf(url)) || isAtProvider(url);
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
