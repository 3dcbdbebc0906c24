import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { resolveEngine } from "../engine/discovery.js";
import { ownEnvironment } from "../environment.js";
import { CaptureError } from "../errors.js";
import { pathOf } from "../files.js";
import { known } from "../options.js";
import type { Trace } from "../proto.js";
import { unwatched } from "../watch/context.js";
import { flags, KEPT_CHARACTERS } from "./serving.js";

export interface ReplayRunOptions {
  /** Has to be the recorded one. Naming it keeps an edited fixture from running something else. */
  command?: readonly string[];
  cwd?: string;
  world?: string;
  enginePath?: string;
  /** In milliseconds. The default is five minutes. */
  timeout?: number;
}

/**
 * Runs a fixture's command again with no live model, and returns the new run's trace. Throws CaptureError on a miss,
 * or if the exit code differs from the recorded one.
 */
export async function replayRun(file: string | URL, options?: ReplayRunOptions): Promise<Trace> {
  const given = known(options, "command", "cwd", "world", "enginePath", "timeout");
  const { command, cwd, timeout = 300_000 } = given;
  const paths = flags({ fixture: pathOf(file), world: given.world && pathOf(given.world) });
  const args = ["replay", "--rerun", ...paths, ...(command ? ["--", ...command] : [])];
  const engine = await unwatched(() => resolveEngine(given.enginePath));
  const limits = { cwd, env: ownEnvironment(), timeout, maxBuffer: Number.POSITIVE_INFINITY, windowsHide: true };
  const running = unwatched(() => promisify(execFile)(engine, args, limits));
  running.child.stdin?.end();
  const { stdout, stderr, message } = await running.catch((error) => error);
  // The engine passes the signal on to the command.
  if (running.child.killed) throw new CaptureError(`the command did not end within ${timeout} ms`);
  if (running.child.exitCode !== 0) throw new CaptureError((stderr || message).slice(-KEPT_CHARACTERS).trim());
  return JSON.parse(stdout);
}
