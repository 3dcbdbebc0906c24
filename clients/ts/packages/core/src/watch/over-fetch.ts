/**
 * `fetch`. An SDK keeps the function that it found when it was built, so replacing that would come too late. But every
 * copy of undici, Node's included, looks up the global dispatcher for each request, and so the hook is on that.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { buffer } from "node:stream/consumers";
import type { Loose } from "../adapters/values.js";
import { builtin } from "../builtin.js";
import { type Undo, type Wrapped, wrap } from "../patching.js";
import { shared } from "../shared.js";
import type { Gap } from "../wire.generated.js";
import { Call, intercept, type Reply } from "./call.js";
import { current, openWatches } from "./context.js";
import { type HeaderMap, isModelSocket, isSurelyModelCall, mayBeModelCall } from "./requests.js";
import { noteUnseen } from "./state.js";
import { seenRequests, WEBSOCKET } from "./unseen.js";

const REPLACED_FETCH: Gap = {
  cause: "a model call was answered by a stand-in for fetch, such as a mock",
  remedy: "Serve the model's replies over HTTP, or use replay.",
};
// Where undici keeps it, for each version of the handlers' interface.
const GLOBAL_DISPATCHERS = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
// On the options of a request that one dispatcher has seen, and passes to another.
const SEEN = Symbol.for("attest.seen");

const hooked = shared("hookedDispatchers", () => new WeakSet<object>());
const fetching = shared("fetching", () => new AsyncLocalStorage<{ wasDispatched: boolean }>());

export function watchFetch(): Undo[] {
  // Node makes its dispatcher when a part of fetch is first used.
  new Headers();
  hookDispatchers();
  return [wrap(globalThis, "fetch", aroundFetch)];
}

/** The hooks stay, and do nothing for code that no watch is or was around. */
export function hookDispatchers(own?: object): void {
  for (const dispatcher of [own, ...GLOBAL_DISPATCHERS.map((name) => Reflect.get(globalThis, name))]) {
    if (!dispatcher?.dispatch || hooked.has(dispatcher)) continue;
    hooked.add(dispatcher);
    wrap(dispatcher, "dispatch", dispatch);
  }
}

/** Finds a request's own dispatcher, such as a proxy's, and notices a `fetch` that uses none. */
function aroundFetch(fetch: Wrapped, ...args: Loose[]): unknown {
  const [input, init] = args;
  const [url, method] = [`${input?.url ?? input}`, `${init?.method ?? input?.method ?? "GET"}`.toUpperCase()];
  if (mayBeModelCall(method, url)) hookDispatchers(init?.dispatcher);
  if (!isSurelyModelCall(method, url)) return fetch(...args);
  const progress = { wasDispatched: false };
  return Promise.resolve(fetching.run(progress, fetch, ...args)).then((response) => {
    if (!progress.wasDispatched) noteUnseen(REPLACED_FETCH);
    return response;
  });
}

/** Tells a `fetch` around this code that its request was seen. */
export function noteDispatched(): void {
  Object.assign(fetching.getStore() ?? {}, { wasDispatched: true });
}

function dispatch(send: Wrapped, options: Loose, handler: Loose): boolean {
  const context = current.getStore();
  if ((!context && openWatches.size === 0) || options[SEEN]) return send(options, handler);
  const url = `${options.origin}`.replace(/\/$/, "") + options.path;
  const fail = (error: unknown) =>
    handler.onRequestStart ? handler.onResponseError(controller([]), error) : handler.onError(error);
  if (options.upgrade) {
    const error = isModelSocket(url) && noteUnseen(WEBSOCKET);
    if (!error) return send(options, handler);
    fail(error);
    return true;
  }
  // Only undici knows how it will encode a form.
  if (!mayBeModelCall(options.method, url) || options.body?.append) return send(options, handler);
  noteDispatched();
  const carry = async () => {
    const body = await bytesOf(options.body);
    const call = await intercept(context, { method: options.method, url, headers: headersOf(options.headers), body });
    if (call && !(call instanceof Call)) return give(call, handler);
    seenRequests.add(body);
    // A MockAgent compares the body as text.
    const isKept = !options.body || (typeof options.body === "string" && isMocked());
    const marked = { ...options, body: isKept ? options.body : body, [SEEN]: true };
    return send(marked, call ? copying(handler, call) : handler);
  };
  carry().catch(fail);
  return true;
}

function isMocked(): boolean {
  return GLOBAL_DISPATCHERS.some((name) => Reflect.get(globalThis, name)?.isMockActive);
}

async function bytesOf(body: Loose): Promise<Buffer> {
  if (!body || typeof body === "string" || ArrayBuffer.isView(body)) return Buffer.from((body as Loose) ?? "");
  if (body.stream) return buffer(body.stream());
  const chunks: Buffer[] = [];
  for await (const chunk of body) chunks.push(Buffer.from(chunk));
  return Buffer.concat(chunks);
}

/** From an object, pairs, or a list in which names and values alternate. */
function headersOf(given: Loose): HeaderMap {
  const flat: unknown[] = (given?.[Symbol.iterator] ? [...given] : Object.entries(given ?? {})).flat();
  const headers: HeaderMap = {};
  for (let at = 0; at < flat.length; at += 2) headers[`${flat[at]}`.toLowerCase()] = `${flat[at + 1]}`;
  return headers;
}

// What each of a handler's methods says about the response. The first four are from before undici 7.
const COPIERS: Record<string | symbol, (call: Call, ...args: Loose[]) => void> = {
  onHeaders: (call, status, headers) => call.respond(status, headersOf(headers)),
  onData: (call, chunk) => call.add(chunk),
  onComplete: (call) => call.end(true),
  onError: (call) => call.end(false),
  onResponseStart: (call, _, status, headers) => call.respond(status, headersOf(headers)),
  onResponseData: (call, _, chunk) => call.add(chunk),
  onResponseEnd: (call) => call.end(true),
  onResponseError: (call) => call.end(false),
};

function copying(handler: Loose, call: Call): object {
  return new Proxy(handler, {
    get(_, name) {
      if (typeof handler[name] !== "function") return handler[name];
      return (...args: unknown[]) => {
        if (Object.hasOwn(COPIERS, name)) COPIERS[name]?.(call, ...args);
        return handler[name](...args);
      };
    },
  });
}

function controller(rawHeaders: Buffer[]): Loose {
  const nothing = () => {};
  return { aborted: false, paused: false, reason: null, rawHeaders, abort: nothing, pause: nothing, resume: nothing };
}

function give({ status, headers, body }: Reply, handler: Loose): void {
  const raw = Object.entries(headers).flatMap((pair) => pair.map((text) => Buffer.from(text)));
  const control = controller(raw);
  if (handler.onRequestStart) {
    handler.onRequestStart(control, {});
    handler.onResponseStart?.(control, status, headers, builtin("http").STATUS_CODES[status]);
    handler.onResponseData?.(control, Buffer.from(body));
    handler.onResponseEnd?.(control, {});
  } else {
    handler.onConnect?.(control.abort);
    handler.onHeaders?.(status, raw, control.resume, builtin("http").STATUS_CODES[status]);
    handler.onData?.(Buffer.from(body));
    handler.onComplete?.([]);
  }
}
