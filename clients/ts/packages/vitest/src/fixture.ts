import {
  AgentResult,
  type Assertion,
  AttestClient,
  type BatchBudget,
  type Chain,
  ConnectionError,
  type Enforceable,
  EngineManager,
  type EngineOptions,
  EngineTimeoutError,
  isSimulationMode,
  knownOptions,
  PluginRegistry,
  ProtocolDesyncError,
  requireRange,
  runPlugins,
  type Trace,
  type Wire,
} from "@attest-ai/core";
import { Approvals, standsForApproved } from "./approvals.js";
import { type TestBudget, wireBudget } from "./budget.js";
import { AttestAssertionError, enforce, enforceOutcome, runForTest } from "./enforce.js";
import type { Caller, TestContextLike } from "./guard.js";
import { noteBatch } from "./mutating.js";
import type { Meta } from "./record.js";
import { runId, runSocket, setupOptions } from "./run.js";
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

/** Evaluates chains on the run's engine, or else on one that starts on first use and ends with the worker. */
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
      const wantsOwn = this.#options.enginePath ?? this.#options.logLevel;
      const client = new AttestClient(new EngineManager({ enginePath, logLevel }, wantsOwn ? undefined : runSocket()));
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
    runForTest(options?.context, async (caller) => {
      const { strict, ...rest } = knownOptions(options, "strict", "budget", "testBudget", "context");
      const result = await this.#inspect(chain, rest, caller);
      enforce(result, strict, caller);
      return result;
    });

  /** Evaluates the chain, and leaves the test's outcome to you. */
  readonly inspect = (chain: Chain, options?: InspectOptions): Promise<AgentResult> =>
    runForTest(options?.context, async (caller) =>
      this.#inspect(chain, knownOptions(options, "budget", "testBudget", "context"), caller),
    );

  /** Applies the outcome table to the result of `inspect`, `repeat` or `scenario`. */
  readonly enforce = <V extends Enforceable>(verdict: V, options?: EnforceOptions): V => {
    const { strict, context } = knownOptions(options, "strict", "context");
    return enforceOutcome(verdict, strict, context);
  };

  async #inspect(chain: Chain, { budget, testBudget }: InspectOptions, caller: Caller): Promise<AgentResult> {
    if (typeof chain?.take !== "function") throw new TypeError("expected a chain from attestExpect()");
    const { attempt, bodyRun } = caller;
    const assertions = chain.take(bodyRun?.ids);
    if (budget !== undefined) requireRange("budget", budget, 0);
    const limits = [attempt?.trials?.budget, wireBudget(testBudget)];
    const budgets = limits.some(Boolean) ? limits.map((limit) => limit ?? {}) : undefined;
    const evaluate = (sent: Assertion[]) => this.#send(chain.trace, sent, budgets, caller);
    const send = assertions.some(standsForApproved)
      ? Approvals.of(attempt).around(evaluate, this.client, chain.trace, assertions, bodyRun)
      : () => evaluate(assertions);
    const result = await (attempt?.schedule(budgets !== undefined, send) ?? send());
    if (attempt && bodyRun) attempt.add(bodyRun, result);
    this.#totalCost += result.totalCost;
    if (budget !== undefined && this.#totalCost > budget) {
      throw new AttestAssertionError(
        `Attest budget exceeded: cost $${this.#totalCost.toFixed(6)} > budget $${budget.toFixed(6)}`,
      );
    }
    return result;
  }

  async #send(trace: Trace, assertions: Assertion[], budgets: BatchBudget[] | undefined, { attempt }: Caller) {
    const client = this.client;
    if (attempt) attempt.client = client;
    if (budgets) await client.engine.requireCapability("test_runs", "a test's budget");
    await runPlugins(attestPlugins, client, trace, assertions);
    const context = attempt && {
      test_id: attempt.testId,
      file: attempt.test.file.name,
      line: attempt.test.location?.line,
    };
    const charges = attempt?.charges ?? chargesOfSuite();
    const test = budgets ? { budgets, charges: attempt?.charges } : {};
    const batch = await client.evaluateBatch(trace, assertions, { context, test }).catch((error) => {
      const isLost = [ConnectionError, EngineTimeoutError, ProtocolDesyncError].some((kind) => error instanceof kind);
      if (isLost) charges.push({ lost: true });
      throw error;
    });
    charges.push(batch.charge ?? {});
    if (attempt) noteBatch(attempt, trace, assertions);
    if (attempt && batch.budget_spent) attempt.budgetSpent = true;
    const { results, total_cost, total_duration_ms, usage, budget_exceeded } = batch;
    const result = new AgentResult(trace, results, total_cost, total_duration_ms, usage, budget_exceeded);
    if (!result.passed) await result.loadDiagnostics(client);
    return result;
  }
}

/** The one behind `evaluate` and `inspect`. */
export const workerFixture = new AttestEngineFixture();

/** Outside a test there is no stable id to report a row under, but the money still counts. */
export function chargesOfSuite(): Wire.Charge[] {
  const current = worker()?.current;
  const meta = ((current?.type === "test" ? current.file : current)?.meta ?? {}) as Meta;
  meta.attest ??= { charges: [] };
  return meta.attest.charges ?? [];
}
