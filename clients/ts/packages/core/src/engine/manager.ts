import { randomUUID } from "node:crypto";
import { type Environment, environmentFlag, environmentNumber, isSimulationMode } from "../config.js";
import { ownEnvironment } from "../environment.js";
import { AttestError, EngineTimeoutError, EngineVersionMismatchError } from "../errors.js";
import { requestText } from "../json.js";
import type { InitializeResult } from "../proto.js";
import { ENGINE_VERSION, PROTOCOL_VERSION, SESSION_VARIABLES } from "../rules.generated.js";
import { unwatched } from "../watch/context.js";
import type { InitializeParams } from "../wire.generated.js";
import { Connection } from "./connection.js";
import { DaemonSession, reconnectMs } from "./daemon-session.js";
import { type FoundEngine, findEngine } from "./discovery.js";
import { originVariables } from "./origin.js";
import { dialRunEngine, spawnEngine, type Transport } from "./transports.js";

const DEFAULT_TIMEOUT_S = 30;
const SHUTDOWN_TIMEOUT_MS = 5000;

export interface EngineOptions {
  /** By default the engine is discovered. */
  enginePath?: string;
  logLevel?: "debug" | "info" | "warn" | "error";
}

export interface RequestOptions {
  /** In milliseconds. The default comes from ATTEST_ENGINE_TIMEOUT. */
  timeout?: number;
}

interface Session {
  connection: Connection;
  info: InitializeResult;
  timeoutMs: number;
}

/** Runs an engine of its own or, when ATTEST_SOCKET is set, a session on the shared daemon. */
export class EngineManager {
  readonly #options: EngineOptions;
  // Set from start() until stop(). In between, an engine that dies is replaced.
  #environment: Environment | undefined;
  #session: Session | undefined;
  #opening: Promise<Session> | undefined;
  #client: object | undefined;
  #runSocket: string | undefined;

  /** `runSocket` is for a test runner: the run's engine, which is used if it answers and takes this environment. */
  constructor(options: EngineOptions = {}, runSocket?: string) {
    this.#options = options;
    this.#runSocket = runSocket;
  }

  get isRunning(): boolean {
    return this.#session?.connection.isOpen ?? false;
  }

  /** The engine's environment. Do not log it: it may hold keys. */
  get spawnEnv(): Environment {
    return this.#environment ?? {};
  }

  /** The overrides apply to the engine only. */
  async start(envOverrides: Environment = {}): Promise<InitializeResult> {
    if (this.isRunning || this.#opening) throw new AttestError("the engine is already started; use restart()");
    const environment: Environment = {
      ...ownEnvironment(),
      ATTEST_SIMULATION: isSimulationMode() ? "1" : "",
      ...envOverrides,
    };
    // Engines with one run id share one ledger, so a replacement cannot spend the caps a second time.
    this.#environment = { ...environment, ATTEST_RUN_ID: environment.ATTEST_RUN_ID?.trim() || randomUUID() };
    return this.info();
  }

  /** Kills the engine, failing its pending requests, and starts another with the same budget. */
  async restart(envOverrides: Environment = {}): Promise<InitializeResult> {
    if (!this.#environment) return this.start(envOverrides);
    await this.#opening?.catch(() => {});
    this.#environment = { ...this.#environment, ...envOverrides };
    await this.#session?.connection.close("the engine was restarted", { force: true });
    return this.info();
  }

  async stop(): Promise<void> {
    this.#environment = undefined;
    await this.#opening?.catch(() => {});
    const connection = this.#session?.connection;
    // An engine that does not answer is ended all the same.
    await connection?.request("shutdown", "{}", SHUTDOWN_TIMEOUT_MS).catch(() => {});
    await connection?.close("the engine was stopped", { force: false });
  }

  /** What the running engine answered to `initialize`. */
  async info(): Promise<InitializeResult> {
    return (await this.#ready()).info;
  }

  /** Upstream's engine has the same version as attestd, and lacks some of its capabilities. */
  async requireCapability(capability: string, feature: string): Promise<void> {
    if (!(await this.info()).capabilities.includes(capability))
      throw new AttestError(`${feature} needs the capability ${capability}, which this engine lacks; use attestd`);
  }

  async sendRequest(method: string, params: object = {}, { timeout }: RequestOptions = {}): Promise<unknown> {
    // Encoded before any wait, so that what is sent is what the caller held at the call.
    const text = requestText(params);
    const ready = this.#ready();
    const { connection, timeoutMs } = ready instanceof Promise ? await ready : ready;
    try {
      return await connection.request(method, text, timeout ?? timeoutMs);
    } catch (error) {
      // If the replacement fails to start, the next request says why.
      if (error instanceof EngineTimeoutError) await this.info().catch(() => {});
      throw error;
    }
  }

  attachClient(client: object): void {
    if (this.#client && this.#client !== client) throw new AttestError("this engine already has a client");
    this.#client = client;
  }

  #ready(): Session | Promise<Session> {
    const environment = this.#environment;
    if (!environment) throw new AttestError("the engine is not started; call start() first");
    if (this.#session?.connection.isOpen) return this.#session;
    // The run's engine cannot be killed from here, so one that has failed is replaced by an engine of our own.
    const runSocket = this.#runSocket;
    this.#runSocket = undefined;
    this.#opening ??= unwatched(() => openSession(this.#options, environment, runSocket))
      .then((session) => (this.#session = session))
      .finally(() => (this.#opening = undefined));
    return this.#opening;
  }
}

async function openSession(
  { enginePath, logLevel = "warn" }: EngineOptions,
  environment: Environment,
  runSocket: string | undefined,
): Promise<Session> {
  const timeoutMs = 1000 * (environmentNumber("ATTEST_ENGINE_TIMEOUT", environment) ?? DEFAULT_TIMEOUT_S);
  if (timeoutMs <= 0) throw new AttestError("ATTEST_ENGINE_TIMEOUT must be above 0");
  const socket = environment.ATTEST_SOCKET?.trim();
  const params: InitializeParams = {
    sdk_name: "attest-typescript",
    sdk_version: ENGINE_VERSION,
    protocol_version: PROTOCOL_VERSION,
    required_capabilities: [
      "layers_1_4",
      ...(environmentFlag("ATTEST_SIMULATION", environment) ? ["simulation_mode"] : []),
    ],
    preferred_encoding: "json",
    settings: socket ? sessionSettings({ ...environment, ...originVariables(environment) }) : undefined,
  };
  const greet = (transport: Transport, engine: FoundEngine, more = {}) =>
    initialize(new Connection(transport), { ...params, ...more }, engine, timeoutMs);
  if (socket) {
    return greet(new DaemonSession(socket, reconnectMs(environment)), { path: socket, source: "ATTEST_SOCKET" });
  }
  if (runSocket) {
    const own = { environment, folder: process.cwd() };
    const joined = await greet(dialRunEngine(runSocket), { path: runSocket, source: "the run" }, own).catch(() => {});
    if (joined) return joined;
  }
  const engine = await findEngine(enginePath);
  return greet(spawnEngine(engine.path, [`--log-level=${logLevel}`], environment), engine);
}

async function initialize(
  connection: Connection,
  params: InitializeParams,
  { path, source }: FoundEngine,
  timeoutMs: number,
): Promise<Session> {
  try {
    // A short request timeout must not cut off a cold start.
    const startMs = Math.max(timeoutMs, 1000 * DEFAULT_TIMEOUT_S);
    const info = (await connection.request("initialize", JSON.stringify(params), startMs)) as InitializeResult;
    if (info.engine_version !== ENGINE_VERSION) {
      throw new EngineVersionMismatchError(path, source, info.engine_version, ENGINE_VERSION);
    }
    if (!info.compatible) throw new AttestError(`the engine at ${path} lacks ${info.missing.join(", ")}`);
    return { connection, info, timeoutMs };
  } catch (error) {
    await connection.close("the engine did not start", { force: true });
    throw error;
  }
}

function sessionSettings(environment: Environment): Record<string, string> {
  return Object.fromEntries(
    SESSION_VARIABLES.flatMap((name) => (environment[name] ? [[name, environment[name]]] : [])),
  );
}
