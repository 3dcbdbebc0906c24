/**
 * A request to the engine from synchronous code. A worker thread holds a session of its own, and this thread sleeps
 * until the worker has passed the reply on. The session is opened on first use, and ends with the process.
 */
import { homedir } from "node:os";
import type { MessagePort } from "node:worker_threads";
import { builtin } from "../builtin.js";
import { environmentNumber } from "../config.js";
import { reconnectMs } from "../engine/daemon-session.js";
import { installedEngine } from "../engine/discovery.js";
import { runEngineOfThread } from "../engine/run-engine.js";
import { ConnectionError, EngineTimeoutError, ProtocolError } from "../errors.js";
import { ENGINE_VERSION, PROTOCOL_VERSION } from "../rules.generated.js";
import { shared } from "../shared.js";

// It is text because a bundled or CommonJS build has no file to start a worker from.
const RELAY = `(async () => {
  const { port, replies, socket, engine } = (await import("node:worker_threads")).workerData;
  const pass = (reply) => { port.postMessage(reply); Atomics.add(replies, 0, 1); Atomics.notify(replies, 0); };
  const link = socket
    ? (await import("node:net")).connect({ path: socket })
    : (await import("node:child_process")).spawn(engine, [], { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
  const lines = (await import("node:readline")).createInterface({ input: link.stdout ?? link });
  link.on("error", (error) => pass({ lost: error.message })).on("close", () => pass({ lost: "it ended" }));
  for (const stream of [lines, link.stdin]) stream?.on("error", () => {});
  lines.on("line", (line) => pass({ line }));
  port.on("message", (line) => (link.stdin ?? link).write(line));
  port.on("close", () => (socket ? link.destroy() : link.kill()));
})()`;

interface Relay {
  port: MessagePort;
  /** How many replies the worker has passed on that were not yet taken. */
  replies: Int32Array;
}

const state = shared<{ relay?: Relay }>("blockingSession", () => ({}));

const RETRY_MS = 250;

/** Only for a method that is safe to repeat, since it is sent again while the daemon restarts. */
export function requestBlocking(method: string, params: object): unknown {
  for (let leftMs = process.env.ATTEST_SOCKET?.trim() ? reconnectMs() : 0; ; leftMs -= RETRY_MS) {
    try {
      return requestOnce(method, params);
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error;
      if (runEngineOfThread.socket) {
        runEngineOfThread.socket = undefined;
        continue;
      }
      if (leftMs <= 0) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
    }
  }
}

function requestOnce(method: string, params: object): unknown {
  // A reply that nobody asked for says that the engine has gone since the last request.
  if (state.relay && Atomics.load(state.relay.replies, 0) > 0) disconnect();
  if (!state.relay) {
    state.relay = connect();
    const hello = { sdk_name: "attest-typescript", sdk_version: ENGINE_VERSION, protocol_version: PROTOCOL_VERSION };
    exchange(state.relay, "initialize", { ...hello, required_capabilities: ["trace_conversion"] });
  }
  return exchange(state.relay, method, params);
}

function connect(): Relay {
  const socket = process.env.ATTEST_SOCKET?.trim().replace(/^~(?=\/)/, homedir) || runEngineOfThread.socket;
  const { MessageChannel, Worker } = builtin("worker_threads");
  const { port1, port2 } = new MessageChannel();
  const replies = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port: port2, replies, socket, engine: socket ? undefined : installedEngine() };
  new Worker(RELAY, { eval: true, execArgv: [], workerData, transferList: [port2] }).unref();
  return { port: port1, replies };
}

function disconnect(): void {
  state.relay?.port.close();
  state.relay = undefined;
}

function exchange({ port, replies }: Relay, method: string, params: object): unknown {
  // A short request timeout must not cut off a cold start.
  const timeoutMs = 1000 * Math.max(environmentNumber("ATTEST_ENGINE_TIMEOUT") ?? 0, 30);
  port.postMessage(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
  const timedOut = Atomics.wait(replies, 0, 0, timeoutMs) === "timed-out";
  Atomics.sub(replies, 0, 1);
  const { line, lost } = builtin("worker_threads").receiveMessageOnPort(port)?.message ?? {};
  const { result, error } = line ? JSON.parse(line) : { result: undefined, error: undefined };
  if (timedOut || lost || (error && method === "initialize")) disconnect();
  if (timedOut) throw new EngineTimeoutError(method, timeoutMs);
  if (lost) throw new ConnectionError(`the engine could not read this trace: ${lost}`);
  if (error) throw new ProtocolError(error.code, error.message, error.data);
  return result;
}
