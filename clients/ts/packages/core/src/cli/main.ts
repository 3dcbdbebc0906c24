/** The `attest` command. It has `init` itself, and hands every other command to the engine. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { resolveEngine } from "../engine/discovery.js";
import { messageOf } from "../errors.js";
import { init } from "./init.js";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const USAGE_WITHOUT_ENGINE = `usage: attest COMMAND [--help]

commands:
  init      Write a sample test, a policy and a CI workflow

The other commands need the engine`;

export async function main([command = "help", ...rest]: string[]): Promise<number> {
  try {
    if (command === "init") return await init(rest);
    if (command === "help" && rest[0] === "init") return await init(["--help"]);
    return await forward(await resolveEngine(), [command, ...rest]);
  } catch (error) {
    const wantsHelp = ["help", "-h", "--help"].includes(command);
    if (wantsHelp) console.log(`${USAGE_WITHOUT_ENGINE}: ${messageOf(error)}`);
    else console.error(`attest: ${messageOf(error)}`);
    return wantsHelp ? 0 : 1;
  }
}

async function forward(engine: string, args: string[]): Promise<number> {
  const child = spawn(engine, args, { stdio: "inherit" });
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => child.kill(signal));
  const [code, signal] = await once(child, "exit");
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
