/** `attest capture --serve` or `attest replay --serve`, and this process's variables pointed at it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { clearTimeout, setTimeout } from "node:timers";
import type { Loose } from "../adapters/values.js";
import { builtin } from "../builtin.js";
import { resolveEngine } from "../engine/discovery.js";
import { lend, ownEnvironment } from "../environment.js";
import type { AttestError } from "../errors.js";
import { shared } from "../shared.js";
import { unwatched } from "../watch/context.js";

const TIMEOUT_MS = 120_000;
export const KEPT_CHARACTERS = 4000;

// The variables are the whole process's, so each command is served once at most.
const running = shared("servedCommands", () => new Set<string>());

export interface Served {
  readonly env: Record<string, string>;
  /** Restores the variables, sends the last line, and returns the command's. */
  finish(line: string): Promise<Loose>;
  abort(): Promise<void>;
}

export async function serve(
  command: "capture" | "replay",
  args: string[],
  enginePath: string | undefined,
  Failure: new (message: string) => AttestError,
): Promise<Served> {
  if (running.has(command))
    throw new Failure(`a ${command} is in progress already; finish it first, or use watch(agent, { replay: true })`);
  running.add(command);
  const path = await unwatched(() => resolveEngine(enginePath)).catch((error) => {
    running.delete(command);
    throw error;
  });
  const child = unwatched(() =>
    spawn(path, [command, ...args, "--serve"], { env: ownEnvironment(), windowsHide: true }),
  );
  const closed = once(child, "close").catch(() => {});
  const lines = builtin("readline").createInterface(child.stdout)[Symbol.asyncIterator]();
  let said = "";
  let restore = () => {};
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text) => {
    said = (said + text).slice(-KEPT_CHARACTERS);
  });

  async function abort(): Promise<void> {
    restore();
    running.delete(command);
    child.kill("SIGKILL");
    await closed;
  }

  async function read(): Promise<Loose> {
    const timer = setTimeout(() => child.kill("SIGKILL"), TIMEOUT_MS);
    const { value } = await lines.next();
    if (!value) await closed;
    clearTimeout(timer);
    if (value?.startsWith("{")) return JSON.parse(value);
    await abort();
    throw new Failure(said.trim() || `the engine's ${command} command said nothing`);
  }

  const { env } = await read();
  restore = lend(env);
  const finish = (line: string) => {
    restore();
    child.stdin.end(`${line}\n`);
    return read().finally(abort);
  };
  return { env, finish, abort };
}

/** As `--name=value`, so that a value cannot pass for an option. */
export function flags(options: Record<string, string | boolean | undefined>): string[] {
  return Object.entries(options).flatMap(([name, value]) => {
    if (typeof value === "string") return `--${name}=${value}`;
    return value ? `--${name}` : [];
  });
}
