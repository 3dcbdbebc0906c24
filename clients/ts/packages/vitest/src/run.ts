/** What all the workers of one run share: the setup's options, its engine, and the run id that names their one budget. */
import { execFileSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { hostname } from "node:os";
import type { EngineOptions } from "@attest-ai/core";
import type { Vitest } from "vitest/node";
import { newPassingRoom, type Room } from "./traces.js";
import { worker } from "./worker.js";

export interface SetupOptions extends EngineOptions {
  /** The default of `trials()`. */
  minPassRate?: number;
}

declare module "vitest" {
  interface ProvidedContext {
    attestRunId?: string;
    attestOptions?: SetupOptions;
    /** Where the run's engine listens. */
    attestSocket?: string;
    attestPassingRoom?: Room;
  }
}

/** Called in Vitest's main process, before a run's workers start. */
export function beginRun(vitest: Vitest): void {
  vitest.getRootProject().provide("attestRunId", randomUUID());
  vitest.getRootProject().provide("attestPassingRoom", newPassingRoom());
}

export function setupOptions(): SetupOptions {
  return worker()?.providedContext.attestOptions ?? {};
}

export function runSocket(): string | undefined {
  return worker()?.providedContext.attestSocket;
}

/** Whether the main process prints a summary when the run ends. */
export function hasSummary(): boolean {
  return worker()?.providedContext.attestRunId !== undefined;
}

let mainProcessId: string | undefined;

export function runId(): string | undefined {
  const given = process.env.ATTEST_RUN_ID?.trim() || worker()?.providedContext.attestRunId;
  if (given || !worker()) return given;
  // Without the global setup or the reporter, all that workers have in common is the process that started them.
  const { isMainThread } = createRequire(import.meta.url)("node:worker_threads"); // loaded only when needed
  mainProcessId ??= identify(isMainThread ? process.ppid : process.pid);
  return mainProcessId;
}

function identify(pid: number): string {
  return `vitest-${createHash("sha256")
    .update(`${hostname()} ${pid} ${startOf(pid)}`)
    .digest("hex")
    .slice(0, 32)}`;
}

// Process ids come round again, above all in containers, and a new run must not find its budget spent.
function startOf(pid: number): string {
  if (process.platform === "win32") return "";
  if (process.platform !== "linux") return execFileSync("ps", ["-o", "lstart=", "-p", `${pid}`], { encoding: "utf8" });
  const fieldsAfterName = readFileSync(`/proc/${pid}/stat`, "utf8").split(")").at(-1)?.split(" ");
  return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8")} ${fieldsAfterName?.[20]}`;
}
