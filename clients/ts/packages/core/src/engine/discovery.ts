/** Finds the engine. The first one found must be the right version: a wrong one is never skipped. */
import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";
import { environmentFlag } from "../config.js";
import { printable } from "../diagnostics.js";
import { AttestError, EngineVersionMismatchError, messageOf } from "../errors.js";
import { ENGINE_VERSION } from "../version.js";
import { checksumTable, downloadEngine } from "./download.js";

const BINARY = process.platform === "win32" ? "attest-engine.exe" : "attest-engine";
const VERSION_TIMEOUT_MS = 10_000;

export interface FoundEngine {
  path: string;
  source: string;
}

export async function resolveEngine(explicitPath?: string, { allowDownload = true } = {}): Promise<string> {
  return (await findEngine(explicitPath, allowDownload)).path;
}

export async function findEngine(explicitPath: string | undefined, allowDownload = true): Promise<FoundEngine> {
  const engine = await locate(explicitPath, allowDownload);
  const found = await versionOf(engine);
  if (found !== ENGINE_VERSION) throw new EngineVersionMismatchError(engine.path, engine.source, found, ENGINE_VERSION);
  return engine;
}

async function locate(explicitPath: string | undefined, allowDownload: boolean): Promise<FoundEngine> {
  const named = explicitPath || process.env.ATTEST_ENGINE_PATH;
  if (named) {
    const source = explicitPath ? "enginePath" : "ATTEST_ENGINE_PATH";
    if (isExecutable(named)) return { path: resolve(named), source };
    throw new AttestError(`${source} is ${named}, which does not exist or is not an executable file`);
  }

  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const onPath = folders.map((folder) => resolve(folder, BINARY)).find(isExecutable);
  if (onPath) return { path: onPath, source: "PATH" };

  const cached = join(homedir(), ".attest", "bin", ENGINE_VERSION, BINARY);
  if (isExecutable(cached)) return { path: cached, source: "the cache" };

  const mayDownload = allowDownload && !environmentFlag("ATTEST_ENGINE_NO_DOWNLOAD");
  const table = mayDownload && checksumTable();
  if (!table) {
    const why = mayDownload ? "this build has no checksum table to download it with" : "downloading is turned off";
    throw new AttestError(
      `${BINARY} is not on PATH or at ${cached}, and ${why}. Install attestd, then put it on PATH or set ATTEST_ENGINE_PATH.`,
    );
  }
  await downloadEngine(table, cached);
  return { path: cached, source: "the download" };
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
