/** The `attest` command. It hands every command to the engine. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { resolveEngine } from "./engine/discovery.js";
import { messageOf } from "./errors.js";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export async function main([command = "help", ...rest]: string[]): Promise<number> {
  const language = command === "init" ? ["--tests-in=typescript"] : [];
  try {
    return await forward(await resolveEngine(), [command, ...language, ...rest]);
  } catch (error) {
    console.error(`attest: ${messageOf(error)}`);
    return 1;
  }
}

async function forward(engine: string, args: string[]): Promise<number> {
  const child = spawn(engine, args, { stdio: "inherit" });
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => child.kill(signal));
  const [code, signal] = await once(child, "exit");
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
