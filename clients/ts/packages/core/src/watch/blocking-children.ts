/**
 * Children that are started with `spawnSync` and its kin. This thread sleeps while one runs, so it can neither serve
 * the listener nor ask the engine. A worker thread passes the calls on and reports them afterwards. Where the engine
 * would have to be asked first, under a fixture or a budget, it refuses them.
 */
import childProcess from "node:child_process";
import { randomBytes } from "node:crypto";
import type { MessagePort } from "node:worker_threads";
import type { Loose } from "../adapters/values.js";
import { builtin } from "../builtin.js";
import { AttestError } from "../errors.js";
import { type Undo, type Wrapped, wrap } from "../patching.js";
import { shared } from "../shared.js";
import type { Gap } from "../wire.generated.js";
import { Call, refusal } from "./call.js";
import { redirected } from "./children.js";
import { owner } from "./context.js";
import { isModelCall } from "./requests.js";
import type { WatchState } from "./state.js";

const BLOCKING: Gap = {
  cause: "a model was called by a child process that this process was blocked on",
  remedy: "Start it with spawn, exec or execFile, and not with their Sync forms.",
};
const START_TIMEOUT_MS = 30_000;

// It is text because a bundled or CommonJS build has no file to start a worker from.
const FORWARDER = `(async () => {
  const { workerData: { port, address }, receiveMessageOnPort } = await import("node:worker_threads");
  const { buffer } = await import("node:stream/consumers");
  const now = () => performance.timeOrigin + performance.now();
  let [child, count] = [{ bases: {} }, 0];
  const server = (await import("node:http")).createServer(async (request, response) => {
    for (let next; (next = receiveMessageOnPort(port)); ) child = next.message;
    const [, token, path = ""] = /^\\/(\\w+)([/?].*)?$/s.exec(request.url) ?? [];
    const { method, headers: { host, ...headers } } = request;
    if (!Object.hasOwn(child.bases, token)) return response.writeHead(404).end();
    if (host !== "127.0.0.1:" + address[0] || headers.origin) return response.writeHead(403).end();
    const [id, url, body] = [++count, child.bases[token] + path, await buffer(request).catch(() => "")];
    const tell = (event) => port.postMessage({ id, at: now(), ...event });
    tell({ request: { method, url, headers, body } });
    if (child.refusal) return response.writeHead(child.refusal.status, child.refusal.headers).end(child.refusal.body);
    const library = await import(/^https:/i.test(url) ? "node:https" : "node:http");
    try {
      const onward = library.request(url, { method, headers }, (reply) => {
        tell({ status: reply.statusCode, headers: reply.headers });
        reply.on("data", (chunk) => tell({ chunk: new Uint8Array(chunk) })).on("end", () => tell({ isWhole: true }));
        reply.on("error", () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
      });
      onward.on("error", () => response.destroy()).end(body);
      response.on("close", () => response.writableFinished || onward.destroy());
    } catch {
      response.destroy();
    }
  });
  server.listen(0, "127.0.0.1", () => { Atomics.store(address, 0, server.address().port); Atomics.notify(address, 0); });
})()`;

const started = shared<{ forwarder?: { messages: MessagePort; port: number } }>("childForwarder", () => ({}));

export function watchBlockingChildren(): Undo[] {
  return ["spawnSync", "execSync", "execFileSync"].map((name) => wrap(childProcess, name, runBlocking));
}

function runBlocking(run: Wrapped, command: unknown, ...rest: Loose[]): unknown {
  const state = owner();
  if (!state) return run(command, ...rest);
  started.forwarder ??= startForwarder();
  const { messages, port } = started.forwarder;
  const options = rest.find((each) => each && !Array.isArray(each)) ?? {};
  const bases: Record<string, string> = {};
  const env = redirected(options.env ?? process.env, port, (base) => {
    const token = randomBytes(16).toString("hex");
    bases[token] = base;
    return token;
  });
  const mustRefuse = state.budget !== undefined || state.chain.some(({ mode }) => mode !== "live");
  messages.postMessage({ bases, refusal: mustRefuse && refusal(`${BLOCKING.cause}. ${BLOCKING.remedy}`) });
  try {
    return run(command, ...rest.filter(Array.isArray), { ...options, env });
  } finally {
    messages.postMessage({ bases: {} });
    collect(messages, state, mustRefuse);
  }
}

function collect(messages: MessagePort, state: WatchState, wasRefused: boolean): void {
  const calls = new Map<number, { call: Call; at: number; isWhole?: boolean }>();
  const { receiveMessageOnPort } = builtin("worker_threads");
  for (let next = receiveMessageOnPort(messages); next; next = receiveMessageOnPort(messages)) {
    const { id, at, request, status, headers, chunk, isWhole } = next.message;
    if (request && wasRefused) {
      state.stop(state.noteUnseen(BLOCKING) ?? new AttestError(`${BLOCKING.cause}. ${BLOCKING.remedy}`));
    } else if (request) {
      request.body = Buffer.from(request.body);
      if (isModelCall(request)) calls.set(id, { call: new Call(state, request, at), at });
    }
    const seen = calls.get(id);
    if (status) seen?.call.respond(status, headers);
    if (chunk) seen?.call.add(chunk);
    Object.assign(seen ?? {}, { at, isWhole });
  }
  for (const { call, at, isWhole = false } of calls.values()) call.end(isWhole, { ended_ms: at });
}

function startForwarder(): { messages: MessagePort; port: number } {
  const { MessageChannel, Worker } = builtin("worker_threads");
  const { port1, port2 } = new MessageChannel();
  const address = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port: port2, address };
  new Worker(FORWARDER, { eval: true, execArgv: [], workerData, transferList: [port2] }).unref();
  if (Atomics.wait(address, 0, 0, START_TIMEOUT_MS) === "timed-out")
    throw new AttestError("the listener for a child process did not start");
  return { messages: port1, port: Atomics.load(address, 0) };
}
