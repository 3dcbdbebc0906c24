/**
 * node:http and node:https, under axios, node-fetch and older SDKs. A model call takes a detour through the listener,
 * which sends it on with the caller's own options, and so with its agent, proxy and certificates.
 */
import type { ClientRequest } from "node:http";
import { urlToHttpOptions } from "node:url";
import type { Loose } from "../adapters/values.js";
import { builtin } from "../builtin.js";
import { type Undo, type Wrapped, wrap } from "../patching.js";
import { current } from "./context.js";
import { addRoute, listener } from "./listener.js";
import { noteDispatched } from "./over-fetch.js";
import { isModelSocket, mayBeModelCall } from "./requests.js";
import { noteUnseen } from "./state.js";
import { WEBSOCKET } from "./unseen.js";

const [http, https] = [builtin("http"), builtin("https")];
export const PLAIN_REQUEST = { "http:": http.request, "https:": https.request };
const toListener = new http.Agent({ keepAlive: true });

export function watchHttp(): Undo[] {
  return [
    wrap(http, "request", (send, ...args) => request("http:", send, args)),
    wrap(https, "request", (send, ...args) => request("https:", send, args)),
  ];
}

function request(protocol: string, send: Wrapped, args: Loose[]): ClientRequest {
  const options = Object.assign({}, ...args.map(optionsIn));
  const [method, url] = [`${options.method ?? "GET"}`.toUpperCase(), urlOf(protocol, options)];
  if (Object.keys(options.headers ?? {}).some((name) => name.toLowerCase() === "upgrade")) {
    const error = isModelSocket(url) && noteUnseen(WEBSOCKET);
    if (error) throw error;
    return send(...args);
  }
  if (method === "CONNECT" || !mayBeModelCall(method, url)) return send(...args);

  noteDispatched();
  const token = addRoute({
    context: current.getStore(),
    urlOf: () => url,
    send: (_, __, headers) => send({ ...options, headers }),
    fail: (error) => detour.destroy(error),
  });
  const { headers, auth, signal, timeout } = options;
  const address = { host: "127.0.0.1", port: listener.port, path: `/${token}`, agent: toListener };
  const onResponse = args.find((each) => typeof each === "function");
  const detour = PLAIN_REQUEST["http:"]({ ...address, method, headers, auth, signal, timeout }, onResponse);
  return detour.on("close", () => listener.routes.delete(token));
}

function optionsIn(argument: Loose): object | undefined {
  if (typeof argument === "string") return URL.canParse(argument) ? urlToHttpOptions(new URL(argument)) : {};
  return argument?.searchParams && argument.href ? urlToHttpOptions(argument) : argument;
}

function urlOf(protocol: string, { hostname, host, port, path }: Loose): string {
  // A request to a proxy has the whole URL as its path.
  if (/^https?:/.test(path)) return path;
  const name = `${hostname || host || "localhost"}`;
  return `${protocol}//${name.includes(":") ? `[${name}]` : name}${port ? `:${port}` : ""}${path ?? "/"}`;
}
