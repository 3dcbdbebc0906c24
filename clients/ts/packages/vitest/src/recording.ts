/** Hands a finished run to the engine, which summarizes it, stores it and makes its report. It runs in Vitest's main process. */
import { appendFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import {
  EngineManager,
  environmentFlag,
  isSimulationMode,
  printable,
  projectSecrets,
  type Wire,
} from "@attest-ai/core";
import type { Reporter, TestCase, TestModule, TestProject, Vitest } from "vitest/node";
import { measureMutation, removeOldScore } from "./mutating.js";
import { entriesOf, linesOf, type Meta } from "./record.js";
import { reportUnusedFixtures } from "./unused-fixtures.js";

const PART_BYTES = 2 ** 22;
// Not ATTEST_ENGINE_TIMEOUT: the last part stores the whole run, and may have to wait for other writers.
const TIMEOUT_MS = 120_000;
const QUIET_MS = 5000;
const WAITING = "attest: still storing this run; if another program has locked the store, this waits up to a minute";

/** A fault here is one line on stderr. It fails the run only if that leaves it without its report. */
export class Recorder implements Reporter {
  readonly recordsAttestRuns = true;
  #engine: Promise<EngineManager> | undefined;
  /** Those that tests ran with. This process's environment need not hold them. */
  readonly #secrets = new Set<string>();

  constructor(private readonly vitest: Vitest) {
    removeOldScore(vitest);
  }

  onTestCaseResult(test: TestCase): void {
    const meta = test.meta() as Meta;
    for (const secret of meta.attestSecrets ?? []) this.#secrets.add(secret);
    delete meta.attestSecrets;
    // Changed in place: Vitest gathers the provided values when the run begins, and copies them as each file starts.
    const room = test.project.getProvidedContext().attestPassingRoom;
    if (room) room.bytes -= meta.attestPassingBytes ?? 0;
    // The engine starts, and loads what ends a run, while the remaining tests run.
    if (meta.attest && !this.#engine) {
      this.#engine = start(test.project);
      this.#engine
        .then((engine) => engine.sendRequest("finish_run", { data: btoa("[]\n"), more: true }))
        .catch(() => {});
    }
  }

  onTestRunEnd(modules: readonly TestModule[]): Promise<void> {
    return this.finish(modules, []);
  }

  async finish(modules: readonly TestModule[], more: Wire.RunEntry[], reportPath?: string): Promise<void> {
    await this.#record(modules, more, reportPath);
    await measureMutation(modules, this.vitest, reportPath);
  }

  async #record(modules: readonly TestModule[], more: Wire.RunEntry[], reportPath?: string): Promise<void> {
    const { logger, config } = this.vitest;
    if (environmentFlag("ATTEST_UNUSED")) reportUnusedFixtures(modules, this.vitest);
    const entries = [...modules.flatMap((module) => [...entriesOf(module, config.root)]), ...more];
    const store = this.#engine !== undefined && !environmentFlag("ATTEST_NO_RECORDING");
    const isNeeded = reportPath || entries.some((entry) => entry.charges || entry.case);
    const starting = this.#engine ?? (isNeeded && start(modules[0]?.project ?? this.vitest.getRootProject()));
    this.#engine = undefined;
    if (!starting) return;
    let engine: EngineManager | undefined;
    const notice = setTimeout(() => store && logger.error(WAITING), QUIET_MS);
    try {
      engine = await starting;
      const wanted = { store, report: Boolean(reportPath), secrets: [...this.#secrets] };
      const { summary, not_stored } = await send(engine, linesOf(entries), wanted);
      for (const { title, lines } of summary) logger.log(`${(title ? [title, ...lines] : lines).join("\n  ")}\n`);
      if (not_stored) logger.error(`attest: this run was not recorded: ${not_stored}`);
      if (reportPath) await saveReport(engine, reportPath);
    } catch (error) {
      const cause = printable(error instanceof Error ? error.message : String(error));
      logger.error(`attest: ${reportPath ? "no report was written" : "this run was not recorded"}: ${cause}`);
      if (reportPath) process.exitCode = 1;
    } finally {
      clearTimeout(notice);
      await engine?.stop();
    }
  }
}

/** For a run that has the global setup but not the reporter. */
export function ensureRecorder(vitest: Vitest): void {
  const { reporters } = vitest as unknown as { reporters?: object[] };
  // By name, because each entry point of this package has its own copy of the classes.
  if (!reporters?.some((reporter) => "recordsAttestRuns" in reporter)) reporters?.push(new Recorder(vitest));
}

async function start(project: TestProject): Promise<EngineManager> {
  const { attestOptions: { enginePath, logLevel } = {}, attestRunId, attestSocket } = project.getProvidedContext();
  // The variables in `test.env` reach only the workers, and may name the store or the daemon.
  const variables = project.config.env;
  const runId = (variables?.ATTEST_RUN_ID ?? process.env.ATTEST_RUN_ID)?.trim() || attestRunId;
  const engine = new EngineManager({ enginePath: enginePath ?? variables?.ATTEST_ENGINE_PATH, logLevel }, attestSocket);
  await engine.start({ ...variables, ATTEST_RUN_ID: runId });
  return engine;
}

async function send(engine: EngineManager, lines: Buffer, wanted: Partial<Wire.FinishParams>): Promise<Wire.Finished> {
  // With its own time, a run that is sent again after the daemon's restart is known to be the same.
  const timestamp = new Date().toISOString().replace(/\.\d+/, "");
  const { environ = {}, dotenv } = projectSecrets(false, engine.spawnEnv);
  const shared = { ...wanted, timestamp, secrets: [...Object.values(environ), ...(wanted.secrets ?? [])], dotenv };
  for (let part = 0; ; part++) {
    const end = (part + 1) * PART_BYTES;
    const [data, more] = [lines.toString("base64", end - PART_BYTES, end), end < lines.length];
    const params = { ...shared, data, part, more, source: "vitest", simulated: isSimulationMode() };
    const reply = await engine.sendRequest("finish_run", params, { timeout: TIMEOUT_MS });
    if (!more) return reply as Wire.Finished;
  }
}

async function saveReport(engine: EngineManager, path: string): Promise<void> {
  const partial = `${path}.${process.pid}.partial`;
  mkdirSync(dirname(path), { recursive: true });
  rmSync(partial, { force: true });
  try {
    for (;;) {
      const { data } = (await engine.sendRequest("read_report")) as Wire.ReportPart;
      if (!data) break;
      appendFileSync(partial, data, "base64");
    }
    renameSync(partial, path);
  } finally {
    rmSync(partial, { force: true });
  }
}
