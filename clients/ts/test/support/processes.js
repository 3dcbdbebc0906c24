import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** Runs a program to its end, whatever its exit code. */
export function run(program, args, { cwd, env, onStderr } = {}) {
  // A Vitest that we start must not take itself for one of our workers.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VITEST|TEST$|GITHUB_ACTIONS)/.test(name));
  const options = { cwd, env: { ...Object.fromEntries(inherited), NO_COLOR: "1", ...env }, maxBuffer: 2 ** 26 };
  return new Promise((resolve) => {
    const child = execFile(program, args, { ...options, timeout: 170_000 }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    if (onStderr) child.stderr.on("data", onStderr);
  });
}

export async function isAlive(pid) {
  const { stdout } = await run("ps", ["-o", "stat=", "-p", String(pid)]);
  return /^[^Z]/.test(stdout.trim());
}

/** Starts the shared daemon, and returns the function that stops it. */
export async function startDaemon(socket, env) {
  const daemon = spawn("attestd", ["serve", "--socket", socket], { env: { ...process.env, ...env } });
  const exited = once(daemon, "exit");
  for await (const line of createInterface(daemon.stderr)) if (line.includes(socket)) break;
  daemon.stderr.resume();
  return async (signal) => {
    daemon.kill(typeof signal === "string" ? signal : undefined);
    await exited;
  };
}
