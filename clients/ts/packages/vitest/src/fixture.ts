import {
  AgentResult,
  type Assertion,
  AttestClient,
  type BatchBudget,
  type Chain,
  EngineManager,
  type EngineOptions,
  isSimulationMode,
  knownOptions,
  PluginRegistry,
  requireRange,
  runPlugins,
  type Trace,
  type Verdict,
} from "@attest-ai/core";
import { AttestAssertionError, attend, enforce, enforceOutcome } from "./enforce.js";
import type { Caller, TestContextLike } from "./guard.js";
import { addTotals, type Meta, NO_TOTALS } from "./record.js";
import { runId, setupOptions } from "./run.js";
import { requireBudget, Spending, type TestBudget } from "./spending.js";
import { worker } from "./worker.js";

export interface InspectOptions {
  /** Fails once this worker's evaluations have cost more than this many US dollars. */
  budget?: number;
  /** Model calls that would take the test past this are not sent. */
  testBudget?: TestBudget;
  context?: TestContextLike;
}

export interface EnforceOptions {
  /** Fails, instead of skipping, when something was not evaluated. The default comes from ATTEST_STRICT. */
  strict?: boolean;
  context?: TestContextLike;
}

export interface EvaluateOptions extends InspectOptions, EnforceOptions {}

export interface FixtureOptions extends EngineOptions {
  /** A client whose engine you start and stop yourself. */
  client?: AttestClient;
}

/** The plugins that `.plugin(id)` can name. */
export const attestPlugins = new PluginRegistry();

/** Evaluates chains on an engine that starts on first use, and ends with the worker. */
export class AttestEngineFixture {
  readonly #options: FixtureOptions;
  #own: { client: AttestClient; settings: string } | undefined;
  #totalCost = 0;

  constructor(options?: FixtureOptions) {
    this.#options = knownOptions(options, "enginePath", "logLevel", "client");
  }

  get client(): AttestClient {
    if (this.#options.client) return this.#options.client;
    const run = runId();
    // An engine keeps its settings for life, and a worker can outlive a run.
    const settings = `${run} ${isSimulationMode()}`;
    if (this.#own?.settings !== settings) {
      void this.stop();
      const { enginePath = setupOptions().enginePath, logLevel = setupOptions().logLevel } = this.#options;
      const client = new AttestClient(new EngineManager({ enginePath, logLevel }));
      this.#own = { client, settings };
      // Each request that waits for the start reports its failure.
      client.engine.start({ ATTEST_RUN_ID: run }).catch(() => {});
    }
    return this.#own.client;
  }

  async start(): Promise<void> {
    await this.client.engine.info();
  }

  async stop(): Promise<void> {
    const client = this.#own?.client;
    this.#own = undefined;
    await client?.engine.stop();
  }

  // Arrow functions, so that `const { evaluate } = useAttest()` works.

  /** Evaluates the chain, then fails or skips the running test by the outcome table. */
  readonly evaluate = (chain: Chain, options?: EvaluateOptions): Promise<AgentResult> =>
    attend(options?.context, async (caller) => {
      const { strict, ...rest } = knownOptions(options, "strict", "budget", "testBudget", "context");
      const result = await this.#inspect(chain, rest, caller);
      enforce(result, strict, caller);
      return result;
    });

  /** Evaluates the chain, and leaves the test's outcome to you. */
  readonly inspect = (chain: Chain, options?: InspectOptions): Promise<AgentResult> =>
    attend(options?.context, async (caller) =>
      this.#inspect(chain, knownOptions(options, "budget", "testBudget", "context"), caller),
    );

  /** Applies the outcome table to the result of `inspect`, `repeat` or `scenario`. */
  readonly enforce = <V extends Verdict>(verdict: V, options?: EnforceOptions): V => {
    const { strict, context } = knownOptions(options, "strict", "context");
    return enforceOutcome(verdict, strict, context);
  };

  async #inspect(chain: Chain, { budget, testBudget }: InspectOptions, caller: Caller): Promise<AgentResult> {
    if (typeof chain?.take !== "function") throw new TypeError("expected a chain from attestExpect()");
    const { attempt, pass } = caller;
    const assertions = chain.take(pass?.ids);
    if (budget !== undefined) requireRange("budget", budget, 0);
    const budgets = [requireBudget(testBudget), attempt?.trials?.budget];
    const result = await (attempt?.spending ?? new Spending()).spend(chain.trace, budgets, (remaining) =>
      this.#send(chain.trace, assertions, remaining, caller),
    );

    if (attempt && pass) attempt.add(pass, result);
    else chargeSuite(result);
    this.#totalCost += result.totalCost;
    if (budget !== undefined && this.#totalCost > budget) {
      throw new AttestAssertionError(
        `Attest budget exceeded: cost $${this.#totalCost.toFixed(6)} > budget $${budget.toFixed(6)}`,
      );
    }
    return result;
  }

  async #send(trace: Trace, assertions: Assertion[], budget: BatchBudget | undefined, { attempt }: Caller) {
    const client = this.client;
    await runPlugins(attestPlugins, client, trace, assertions);
    const context = attempt && {
      test_id: attempt.testId,
      file: attempt.test.file.name,
      line: attempt.test.location?.line,
    };
    const batch = await client.evaluateBatch(trace, assertions, { budget, context });
    const { results, total_cost, total_duration_ms, usage, budget_exceeded } = batch;
    return new AgentResult(trace, results, total_cost, total_duration_ms, usage, budget_exceeded);
  }
}

/** Outside a test there is no stable id to report a row under, but the money still counts. */
function chargeSuite(result: AgentResult): void {
  const current = worker()?.current;
  const meta = (current?.type === "test" ? current.file : current)?.meta as Meta | undefined;
  if (meta) meta.attest = { batches: [], totals: addTotals(meta.attest?.totals ?? NO_TOTALS, result) };
}
