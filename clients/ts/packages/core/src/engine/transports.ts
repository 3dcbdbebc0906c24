/** A way to an engine does not keep Node alive, and its session ends when this thread does. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { clearTimeout, setTimeout } from "node:timers";
import { messageOf } from "../errors.js";

const KILL_AFTER_MS = 5000;
const KEPT_LOG_CHARACTERS = 2000;

export interface Transport {
  readonly requests: Writable;
  readonly replies: Readable;
  /** Says why, once the other side has gone. */
  readonly ended: Promise<string>;
  end(force: boolean): Promise<void>;
}

/** The engine that a test run shares. It ends a session, and that session's model calls, when the socket closes. */
export function dialRunEngine(path: string): Transport {
  const socket = connect({ path }).unref();
  socket.on("error", () => {});
  return {
    requests: socket,
    replies: socket,
    ended: new Promise((resolve) => socket.once("close", () => resolve("the run's engine has ended"))),
    end: async () => void socket.destroy(),
  };
}

export function spawnEngine(path: string, args: string[], env: NodeJS.ProcessEnv, detached = false): Transport {
  const child = spawn(path, args, { env, detached, windowsHide: true });
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) (handle as Socket).unref();
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-KEPT_LOG_CHARACTERS);
    process.stderr.write(text);
  });
  // A broken pipe is reported as the exit that caused it.
  child.stdin.on("error", () => {});
  const ended = once(child, "close").then(
    ([code, signal]) => `the engine exited with ${signal ?? `code ${code}`}${log && `: ${log.trim()}`}`,
    (error) => `cannot run the engine at ${path}: ${messageOf(error)}`,
  );
  return {
    requests: child.stdin,
    replies: child.stdout,
    ended,
    async end(force) {
      child.ref();
      const timer = setTimeout(() => child.kill("SIGKILL"), force ? 0 : KILL_AFTER_MS);
      child.stdin.end();
      // Not `ended` alone: a wrapper script's own child can hold the pipes open.
      if (child.exitCode === null && child.signalCode === null) await once(child, "exit").catch(() => {});
      clearTimeout(timer);
    },
  };
}
