/** A watch's fixture on disk. The engine makes its text, and reads it. */
import { randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import type { Environment } from "../config.js";
import { egressBlockRequested } from "../egress.js";
import { ownEnvironment } from "../environment.js";
import { AttestError, CaptureError, messageOf, ReplayError } from "../errors.js";
import { SECRET_VARIABLE } from "../rules.generated.js";
import type { Secrets } from "../wire.generated.js";

const RECORD_MODES = ["once", "all", "none"] as const;
export type RecordMode = (typeof RECORD_MODES)[number];

const MAX_DOTENV_BYTES = 2 ** 20;

export function isCi(): boolean {
  return !["", "0", "false"].includes(process.env.CI?.trim().toLowerCase() ?? "");
}

/** When a fixture may be written. */
export function recordMode(): RecordMode {
  const isOffline = isCi() || egressBlockRequested();
  const mode = process.env.ATTEST_RECORD?.trim().toLowerCase() || (isOffline ? "none" : "once");
  const known = RECORD_MODES.find((each) => each === mode);
  if (!known) throw new AttestError(`ATTEST_RECORD must be once, all or none, not "${mode}"`);
  return known;
}

/** Undefined if there is none. */
export function readFixture(path: string): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats && !(stats.isFile() && stats.size > 0)) throw new Error("it is empty, or not a file");
    return stats && new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new ReplayError(`cannot read ${path}: ${messageOf(error)}`);
  }
}

/** A process that is killed meanwhile leaves the old file whole. */
export function writeFixture(path: string, text: string): void {
  const target = existsSync(path) ? realpathSync(path) : path;
  const partial = `${target}.${randomUUID()}.partial`;
  try {
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(partial, text, { flush: true });
    renameSync(partial, target);
  } catch (error) {
    if (existsSync(partial)) rmSync(partial);
    throw new CaptureError(`${path}: cannot be written: ${messageOf(error)}`);
  }
}

export function secretVariables(more?: Environment): [string, string][] {
  return [...Object.entries(ownEnvironment()), ...Object.entries(more ?? {})].filter(([name]) =>
    SECRET_VARIABLE.test(name),
  ) as [string, string][];
}

/** An agent may load secrets after its watch has begun. They go with each call, as if they were among its headers. */
export function secretsAsHeaders(): Record<string, string> {
  return Object.fromEntries(secretVariables().map(([name, value]) => [`${name}-secret`, value]));
}

/** What the engine keeps out of a fixture. A recording cannot go on without knowing what is in `.env`. */
export function secrets(isRecording: boolean, more?: Environment): Secrets {
  const environ = Object.fromEntries(secretVariables(more));
  const stats = statSync(".env", { throwIfNoEntry: false });
  // A folder of this name is a Python environment.
  if (!stats || stats.isDirectory()) return { environ };
  if (stats.isFile() && stats.size <= MAX_DOTENV_BYTES) return { environ, dotenv: readFileSync(".env", "utf8") };
  if (isRecording) throw new ReplayError("cannot record: .env is not a regular file of at most 1 MiB");
  return { environ };
}
