/** Finds the engine. The first one found must be the right version: a wrong one is never skipped. */
import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";
import { environmentFlag } from "../config.js";
import { printable } from "../diagnostics.js";
import { AttestError, EngineVersionMismatchError, messageOf } from "../errors.js";
import { ENGINE_VERSION } from "../rules.generated.js";
import { shared } from "../shared.js";
import { checksumTable, downloadEngine } from "./download.js";

const BINARY = process.platform === "win32" ? "attest-engine.exe" : "attest-engine";
const VERSION_TIMEOUT_MS = 10_000;

export interface FoundEngine {
  path: string;
  source: string;
}

const lastFound = shared<{ path?: string }>("lastFoundEngine", () => ({}));

export async function resolveEngine(explicitPath?: string, { allowDownload = true } = {}): Promise<string> {
  return (await findEngine(explicitPath, allowDownload)).path;
}

export async function findEngine(explicitPath: string | undefined, allowDownload = true): Promise<FoundEngine> {
  const engine = onDisk(explicitPath) ?? (await download(allowDownload));
  const found = await versionOf(engine);
  if (found !== ENGINE_VERSION) throw new EngineVersionMismatchError(engine.path, engine.source, found, ENGINE_VERSION);
  lastFound.path = engine.path;
  return engine;
}

/** For synchronous code, which cannot download: the engine that this thread last used, or else the first on disk. */
export function installedEngine(): string {
  const path = lastFound.path ?? onDisk(undefined)?.path;
  if (path) return path;
  throw notFound("cannot be downloaded at this point");
}

function onDisk(explicitPath: string | undefined): FoundEngine | undefined {
  const named = explicitPath || process.env.ATTEST_ENGINE_PATH;
  if (named) {
    const source = explicitPath ? "enginePath" : "ATTEST_ENGINE_PATH";
    if (isExecutable(named)) return { path: resolve(named), source };
    throw new AttestError(`${source} is ${named}, which does not exist or is not an executable file`);
  }

  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const onPath = folders.map((folder) => resolve(folder, BINARY)).find(isExecutable);
  if (onPath) return { path: onPath, source: "PATH" };

  return isExecutable(cachedPath()) ? { path: cachedPath(), source: "the cache" } : undefined;
}

async function download(allowDownload: boolean): Promise<FoundEngine> {
  if (!allowDownload || environmentFlag("ATTEST_ENGINE_NO_DOWNLOAD")) throw notFound("downloading is turned off");
  const table = checksumTable();
  if (!table) throw notFound("this build has no checksum table to download it with");
  await downloadEngine(table, cachedPath());
  return { path: cachedPath(), source: "the download" };
}

function cachedPath(): string {
  return join(homedir(), ".attest", "bin", ENGINE_VERSION, BINARY);
}

function notFound(why: string): AttestError {
  return new AttestError(
    `${BINARY} is not on PATH or at ${cachedPath()}, and ${why}. Install attestd, then put it on PATH or set ATTEST_ENGINE_PATH.`,
  );
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

async function versionOf({ path, source }: FoundEngine): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(path, ["version"], { timeout: VERSION_TIMEOUT_MS, windowsHide: true });
    return /^attest-engine (\S+)$/.exec(stdout.trim())?.[1] ?? `unknown ("${printable(stdout.slice(0, 80))}")`;
  } catch (error) {
    throw new AttestError(`the engine at ${path} (from ${source}) did not tell its version: ${messageOf(error)}`);
  }
}
