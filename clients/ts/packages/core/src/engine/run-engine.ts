/** One private engine for all the workers of a test run. `attestd/server/run_engine.py` is its other side. */
import type { Environment } from "../config.js";
import { ownEnvironment } from "../environment.js";
import { shared } from "../shared.js";
import { within } from "../timeout.js";
import { spawnEngine } from "./transports.js";

export interface RunEngine {
  readonly socket: string;
  isRunning: boolean;
  stop(): Promise<void>;
}

const START_TIMEOUT_MS = 5000;

/** Where this thread's synchronous requests go, before they start an engine of their own. */
export const runEngineOfThread = shared<{ socket?: string }>("runEngine", () => ({}));

/**
 * It ends with this process, however that ends, because its stdin then closes.
 * Undefined on Windows, which has no Unix sockets, and for an engine that cannot serve a run.
 */
export async function startRunEngine(
  path: string,
  logLevel = "warn",
  variables: Environment = {},
): Promise<RunEngine | undefined> {
  if (process.platform === "win32") return undefined;
  const environment = { ...ownEnvironment(), ...variables };
  // In a process group of its own, it outlives Ctrl-C for long enough to store the run and remove its socket.
  const engine = spawnEngine(path, ["serve", "--private", `--log-level=${logLevel}`], environment, true);
  const announced = new Promise<string | undefined>((resolve) => {
    engine.replies.setEncoding("utf8").once("data", (text: string) => resolve(/^(\/.*\.sock)\n$/.exec(text)?.[1]));
    void engine.ended.then(() => resolve(undefined));
  });
  const socket = await within(START_TIMEOUT_MS, announced, () => undefined);
  if (!socket) return void (await engine.end(true));
  const started = { socket, isRunning: true, stop: () => engine.end(false) };
  void engine.ended.then(() => (started.isRunning = false));
  return started;
}
