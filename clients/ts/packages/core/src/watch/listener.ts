/**
 * A loopback server in the agent's own process, for calls that cannot be copied where they are made: those of child
 * processes and of node:http. A request's path starts with a secret token, which names its route.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { ClientRequest, IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { builtin } from "../builtin.js";
import { shared } from "../shared.js";
import { Call, intercept } from "./call.js";
import { current } from "./context.js";
import type { HeaderMap } from "./requests.js";
import type { WatchState } from "./state.js";
import { seenRequests } from "./unseen.js";

// They describe one connection, and not the message.
const HOP_HEADERS = /^(?:connection|keep-alive|transfer-encoding|expect)$/;

export interface Route {
  context: WatchState | undefined;
  /** Where a request goes that has this path after the token. */
  urlOf(path: string): string;
  send(url: string, method: string, headers: HeaderMap): ClientRequest;
  /** Set for a request of this process, which should fail as it would have without a watch. */
  fail?(error: Error): void;
}

interface Listening {
  port: number;
  started?: Promise<void>;
  routes: Map<string, Route>;
}

export const listener = shared<Listening>("watchListener", () => ({ port: 0, routes: new Map() }));

/** Once for each thread. It does not keep Node alive. */
export function startListener(): Promise<void> {
  listener.started ??= current.run(undefined, async () => {
    const server = builtin("http").createServer({ keepAliveTimeout: 0, noDelay: true }, (request, response) =>
      serve(request, response).catch(() => response.destroy()),
    );
    server.on("connection", (socket) => socket.unref());
    await once(server.listen({ port: 0, host: "127.0.0.1", exclusive: true }).unref(), "listening");
    listener.port = (server.address() as AddressInfo).port;
  });
  return listener.started;
}

/** Returns its token. */
export function addRoute(route: Route): string {
  const token = randomBytes(16).toString("hex");
  listener.routes.set(token, route);
  return token;
}

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const [, token = "", path = ""] = /^\/(\w+)([/?].*)?$/s.exec(request.url ?? "") ?? [];
  const route = listener.routes.get(token);
  if (!route) return void response.writeHead(404).end();
  const isOurHost = request.headers.host === `127.0.0.1:${listener.port}`;
  // A web page could otherwise use the listener.
  if (!route.fail && (!isOurHost || request.headers.origin)) return void response.writeHead(403).end();

  const [url, method, body] = [route.urlOf(path), request.method ?? "GET", await buffer(request)];
  const headers = endToEnd(request.headers);
  if (isOurHost) delete headers.host;
  const found = await intercept(route.context, { method, url, headers, body });
  if (found && !(found instanceof Call)) return void response.writeHead(found.status, found.headers).end(found.body);

  const fail = (error: Error) => {
    found?.end(false);
    route.fail?.(error);
    response.destroy();
  };
  try {
    if (response.destroyed) return found?.end(false);
    const onward = route.send(url, method, headers);
    seenRequests.add(onward);
    response.on("close", () => {
      found?.end(false);
      if (!response.writableFinished) onward.destroy();
    });
    onward.on("error", fail).on("response", (reply) => {
      found?.respond(reply.statusCode ?? 0, reply.headers);
      response.writeHead(reply.statusCode ?? 502, reply.statusMessage, endToEnd(reply.headers)).flushHeaders();
      reply.on("data", (chunk) => found?.add(chunk)).on("end", () => found?.end(true));
      pipeline(reply, response, () => {});
    });
    onward.end(body);
  } catch (error) {
    fail(error as Error);
  }
}

function endToEnd(headers: HeaderMap): HeaderMap {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.test(name)));
}
