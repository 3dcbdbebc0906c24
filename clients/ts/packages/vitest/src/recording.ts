/** Hands a finished run to the engine, which stores its results. It runs in Vitest's main process. */
import { EngineManager, environmentFlag, printable } from "@attest-ai/core";
import type { Reporter, TestCase, TestModule, Vitest } from "vitest/node";
import type { Meta } from "./record.js";
import { entriesOf, type Place, type Report, reportOf } from "./report.js";

const CAPABILITY = "stored_results";
// In UTF-16 units, of which each is at most three bytes. A part is this or one trace long, so it fits a request line.
const PART_LENGTH = 2 ** 22;
// Not ATTEST_ENGINE_TIMEOUT: the last part stores the whole run, and may have to wait for other writers.
const TIMEOUT_MS = 120_000;
const QUIET_MS = 5000;
const WAITING = "attest: still storing this run; if another program has locked the store, this waits up to a minute";

type Part = Required<Pick<Report, "results" | "tests" | "traces">>;

/** Whatever goes wrong here is one line on stderr, and changes no outcome. */
export class Recorder implements Reporter {
  readonly recordsAttestRuns = true;
  #engine: Promise<EngineManager | undefined> | undefined;

  constructor(private readonly vitest: Vitest) {}

  /** The engine starts while the remaining tests run. */
  onTestCaseResult(test: TestCase): void {
    if ((test.meta() as Meta).attest && !this.#engine) {
      this.#engine = start(test);
      this.#engine.catch(() => {});
    }
  }

  onTestRunEnd(modules: readonly TestModule[]): Promise<void> | undefined {
    return this.#engine && this.record(reportOf(modules.flatMap((it) => [...entriesOf(it, this.vitest.config.root)])));
  }

  async record(report: Report): Promise<void> {
    const starting = this.#engine;
    this.#engine = undefined;
    let engine: EngineManager | undefined;
    const notice = setTimeout(() => this.vitest.logger.error(WAITING), QUIET_MS);
    try {
      engine = await starting;
      if (engine && (await engine.info()).capabilities.includes(CAPABILITY)) await send(engine, report);
    } catch (error) {
      const cause = error instanceof Error ? error.message : String(error);
      this.vitest.logger.error(`attest: this run was not recorded: ${printable(cause)}`);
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

async function start(test: TestCase): Promise<EngineManager | undefined> {
  if (environmentFlag("ATTEST_NO_RECORDING")) return undefined;
  const { attestOptions: { enginePath, logLevel } = {}, attestRunId } = test.project.getProvidedContext();
  // The variables in `test.env` reach only the workers, and may name the store or the daemon.
  const variables = test.project.config.env;
  const runId = (variables?.ATTEST_RUN_ID ?? process.env.ATTEST_RUN_ID)?.trim() || attestRunId;
  const engine = new EngineManager({ enginePath: enginePath ?? variables?.ATTEST_ENGINE_PATH, logLevel });
  await engine.start({ ...variables, ATTEST_RUN_ID: runId });
  return engine;
}

async function send(engine: EngineManager, report: Report): Promise<void> {
  const { results, tests, traces = {}, report_version, timestamp, simulated, budget_exceeded } = report;
  const header = { report_version, timestamp, simulated, budget_exceeded };
  const empty = (): Part => ({ results: [], tests: [], traces: Object.create(null) });
  let [part, number, length] = [empty(), 0, 0];
  const flush = async (more: boolean) => {
    const params = { report: { ...header, ...part }, part: number++, more, source: "vitest" };
    await engine.sendRequest("record_run", params, { timeout: TIMEOUT_MS });
    [part, length] = [empty(), 0];
  };
  const makeRoom = async (item: unknown) => {
    const needed = JSON.stringify(item).length;
    if (length > 0 && length + needed > PART_LENGTH) await flush(true);
    length += needed;
  };

  for (const [key, trace] of Object.entries(traces)) {
    await makeRoom(trace);
    part.traces[key] = trace;
  }
  // Tests that share an id are one result, so they travel together and after all their rows.
  const testsById = byTestId(tests);
  for (const [id, rows] of byTestId(results)) {
    for (const row of rows) {
      await makeRoom(row);
      part.results.push(row);
    }
    const namesakes = testsById.get(id) ?? [];
    await makeRoom(namesakes);
    part.tests.push(...namesakes);
  }
  await flush(false);
}

function byTestId<Item extends Place>(items: readonly Item[]): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    if (!groups.has(item.test_id)) groups.set(item.test_id, []);
    groups.get(item.test_id)?.push(item);
  }
  return groups;
}
