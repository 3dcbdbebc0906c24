/** Fetches the engine, and trusts it only if it matches the checksum table that came with this package. */
import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync, mkdirSync, openSync, renameSync, rmSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { clearTimeout, setTimeout } from "node:timers";
import { fileURLToPath } from "node:url";
import { AttestError, messageOf } from "../errors.js";
import { readJsonFile } from "../files.js";
import { ENGINE_VERSION } from "../rules.generated.js";

const MAX_REDIRECTS = 5;
const CONNECT_MS = 10_000;
const TOTAL_MS = 120_000;
const SYSTEMS: Record<string, string> = { darwin: "darwin", linux: "linux", win32: "windows" };
const ARCHITECTURES: Record<string, string> = { arm64: "arm64", x64: "amd64" };

interface ChecksumTable {
  engine_version?: string;
  base_url?: string;
  sha256?: Record<string, string>;
}

export function assetName(platform: string = process.platform, arch: string = process.arch): string {
  if (!SYSTEMS[platform] || !ARCHITECTURES[arch])
    throw new AttestError(`no engine is released for ${platform}-${arch}`);
  return `attest-engine-${SYSTEMS[platform]}-${ARCHITECTURES[arch]}${platform === "win32" ? ".exe" : ""}`;
}

/** Undefined in a source build. */
export function checksumTable(): ChecksumTable | undefined {
  const path = fileURLToPath(new URL("../../engine-checksums.json", import.meta.url));
  return existsSync(path) ? readJsonFile<ChecksumTable>(path) : undefined;
}

export async function downloadEngine(table: ChecksumTable, destination: string): Promise<void> {
  const asset = assetName();
  const expected = table.sha256?.[asset];
  if (table.engine_version !== ENGINE_VERSION || !table.base_url || !expected) {
    throw new AttestError(`engine-checksums.json has no ${asset} of version ${ENGINE_VERSION}`);
  }
  const address = `${table.base_url}/${asset}`;
  const partial = `${destination}.${randomUUID()}.partial`;
  const signal = AbortSignal.timeout(TOTAL_MS);
  try {
    mkdirSync(dirname(destination), { recursive: true });
    const response = await open(new URL(address), signal, MAX_REDIRECTS);
    const hash = createHash("sha256");
    response.on("data", (chunk) => hash.update(chunk));
    // Opened here, since a stream may open its file only after a failed download has been cleared away.
    await pipeline(response, createWriteStream(partial, { fd: openSync(partial, "w", 0o755) }), { signal });
    const found = hash.digest("hex");
    if (found !== expected.toLowerCase()) throw new Error(`its SHA-256 is ${found}, not ${expected}`);
    renameSync(partial, destination);
  } catch (error) {
    const cause = signal.aborted ? `not finished after ${TOTAL_MS / 1000} s` : messageOf(error);
    throw new AttestError(`cannot download the engine from ${address}: ${cause}`);
  } finally {
    rmSync(partial, { force: true });
  }
}

async function open(url: URL, signal: AbortSignal, redirectsLeft: number): Promise<IncomingMessage> {
  if (url.protocol !== "https:") throw new Error(`${url.origin} is not HTTPS`);
  const { get } = await import("node:https");
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = get(url, { signal, agent: false }, resolve).on("error", reject);
    const timer = setTimeout(
      () => request.destroy(new Error(`no connection after ${CONNECT_MS / 1000} s`)),
      CONNECT_MS,
    );
    request.on("socket", (socket) => socket.once("secureConnect", () => clearTimeout(timer)));
    request.on("close", () => clearTimeout(timer));
  });
  const { statusCode = 0, headers } = response;
  if (statusCode === 200) return response;
  response.destroy();
  if (statusCode < 300 || statusCode > 399 || !headers.location) throw new Error(`HTTP status ${statusCode}`);
  if (redirectsLeft === 0) throw new Error(`more than ${MAX_REDIRECTS} redirects`);
  return open(new URL(headers.location, url), signal, redirectsLeft - 1);
}
