import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { isDeepStrictEqual, promisify } from "node:util";
import { resolveEngine } from "../engine/discovery.js";
import { ownEnvironment } from "../environment.js";
import { CaptureError } from "../errors.js";
import { known } from "../options.js";
import type { Trace } from "../proto.js";
import { unwatched } from "../watch/context.js";
import { KEY_VARIABLES, keysNeededBy, PLACEHOLDER } from "../watch/placeholder-keys.js";
import { loadFixture } from "./fixture.js";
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
  const { path, source, world } = loadFixture(file);
  const { command, cwd, timeout = 300_000 } = given;
  if (given.world === undefined && world !== null)
    throw new CaptureError(`${path}: was recorded with a simulated world; pass its file as the option world`);
  if (!source.command?.length) throw new CaptureError(`${path}: stores no command; run its agent in watch()`);
  if (command && !isDeepStrictEqual([...command], source.command)) {
    const [recorded, asked] = [source.command, command].map((each) => JSON.stringify(each));
    throw new CaptureError(`${path}: was recorded with the command ${recorded}, not ${asked}`);
  }
  const env = Object.fromEntries([
    ...Object.entries(ownEnvironment()).filter(([name]) => !KEY_VARIABLES.includes(name)),
    ...["OPENAI_API_KEY", ...keysNeededBy(path)].map((name) => [name, PLACEHOLDER]),
  ]);
  const engine = await unwatched(() => resolveEngine(given.enginePath));
  const folder = mkdtempSync(join(tmpdir(), "attest-"));
  try {
    const out = join(folder, "trace.json");
    const args = [
      "replay",
      ...flags({
        fixture: path,
        "trace-out": out,
        "no-live": true,
        json: true,
        world: given.world && resolve(given.world),
      }),
    ];
    const limits = { cwd, env, timeout, maxBuffer: Number.POSITIVE_INFINITY, windowsHide: true };
    const running = unwatched(() => promisify(execFile)(engine, [...args, "--", ...(source.command ?? [])], limits));
    running.child.stdin?.end();
    const { stdout, stderr, message } = await running.catch((error) => error);
    // The engine passes the signal on to the command.
    if (running.child.killed) throw new CaptureError(`the command did not end within ${timeout} ms`);
    const said = (stderr || message || "").slice(-KEPT_CHARACTERS).trim();
    if (!stdout || !existsSync(out)) throw new CaptureError(said);
    const { summary, exit_code } = JSON.parse(stdout);
    if (summary.misses || summary.unused) throw new CaptureError(said);
    const expected = source.exit_code ?? 0;
    if (exit_code !== expected)
      throw new CaptureError(`the command exited with ${exit_code}, and with ${expected} when recorded\n${said}`);
    return JSON.parse(readFileSync(out, "utf8"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
