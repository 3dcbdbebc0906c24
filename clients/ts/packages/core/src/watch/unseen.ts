/** Ways to reach a model that cannot be copied. Such a call is a gap, and is stopped under a replay or a budget. */
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { Loose } from "../adapters/values.js";
import { builtin } from "../builtin.js";
import { type Undo, type Wrapped, wrap } from "../patching.js";
import { GRPC_METHOD } from "../rules.generated.js";
import { shared } from "../shared.js";
import type { Gap } from "../wire.generated.js";
import { isModelSocket, isSurelyModelCall } from "./requests.js";
import { noteUnseen } from "./state.js";

const OVER_HTTP = "Have the SDK use HTTP/1.1, or record this run with an adapter or with spans.";
export const WEBSOCKET: Gap = { cause: "a model was called over a WebSocket", remedy: OVER_HTTP };
const HTTP2: Gap = { cause: "a model was called through node:http2", remedy: OVER_HTTP };
const OWN_DISPATCHER: Gap = {
  cause: "a model was called through an undici dispatcher that is not the global one",
  remedy: "Pass it to setGlobalDispatcher, or give the SDK `fetch: (...args) => fetch(...args)`.",
};
const KEPT_FUNCTION: Gap = {
  cause: "a model was called through a copy of http.request that was taken before the watch began",
  remedy: "Call it as http.request, or use fetch.",
};

/** The bodies (undici) and requests (node:http) that a hook has dealt with. */
export const seenRequests = shared("seenRequests", () => new WeakSet<object>());

export function watchForUnseen(): Undo[] {
  return [
    listen("undici:request:create", onUndiciRequest),
    listen("http.client.request.start", onHttpRequest),
    wrap(builtin("http2"), "connect", (connect, ...args) => {
      const session = connect(...args);
      wrap(session, "request", (request, ...more) => onHttp2Request(`${args[0]}`, request, more));
      return session;
    }),
  ];
}

export function listen(channel: string, listener: (message: Loose) => void): Undo {
  subscribe(channel, listener);
  return () => unsubscribe(channel, listener);
}

function onUndiciRequest({ request }: Loose): void {
  const url = `${request.origin}${request.path}`;
  if (request.upgrade ? !isModelSocket(url) : seenRequests.has(request.body) || !isSurelyModelCall(request.method, url))
    return;
  const error = noteUnseen(request.upgrade ? WEBSOCKET : OWN_DISPATCHER);
  if (!error) return;
  // The channel has no way to refuse a request, but one whose body fails is never sent whole.
  request.body = {
    [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(error) }),
  };
}

function onHttpRequest({ request }: Loose): void {
  if (seenRequests.has(request) || !isSurelyModelCall(request.method, `//${request.host}${request.path}`)) return;
  const error = noteUnseen(KEPT_FUNCTION);
  if (error) request.destroy(error);
}

function onHttp2Request(origin: string, request: Wrapped, args: Loose[]): unknown {
  const { ":method": method = "GET", ":path": path = "/" } = args[0] ?? {};
  const isModel = isSurelyModelCall(method, origin.replace(/\/$/, "") + path) || GRPC_METHOD.test(path);
  const error = isModel && noteUnseen(HTTP2);
  if (error) throw error;
  return request(...args);
}
