/** Evaluates a sample of an application's live traces in the background, and alerts on failures and drift. */
import { setImmediate as afterPendingWork } from "node:timers/promises";
import { type Alert, AlertDispatcher, logError } from "./alerts.js";
import { environmentNumber } from "./config.js";
import type { AttestClient } from "./engine/client.js";
import { IdScope } from "./ids.js";
import { known, requireCount, requireRange } from "./options.js";
import type { Assertion, AssertionResult, EvaluateBatchResult, Trace } from "./proto.js";
import { within } from "./timeout.js";

const DEFAULT_QUEUE_SIZE = 1000;
const OPTIONS = [
  ...(["name", "sampleRate", "alertWebhook", "alertSlackUrl"] as const),
  ...(["maxSize", "onError", "dispatchTimeoutMs", "drainTimeoutMs"] as const),
];

export interface ContinuousOptions {
  /** Scopes the ids of assertions that have none, and with them their history. */
  name?: string;
  sampleRate?: number;
  alertWebhook?: string;
  alertSlackUrl?: string;
  maxSize?: number;
  onError?: (error: unknown) => unknown;
  dispatchTimeoutMs?: number;
  drainTimeoutMs?: number;
}

export class Sampler {
  constructor(readonly rate: number) {
    requireRange("sampleRate", rate, 0, 1);
  }

  shouldSample(): boolean {
    return Math.random() < this.rate;
  }
}

export class ContinuousEvalRunner {
  readonly name: string;
  /** `dropped`: the queue was full, the runner had stopped, or the drain ran out of time. */
  readonly stats = { sampledOut: 0, dropped: 0, evaluated: 0, notEvaluatedRows: 0, alerts: 0, errors: 0 };
  readonly #client: AttestClient;
  readonly #assertions: Assertion[];
  readonly #options: ContinuousOptions;
  readonly #sampler: Sampler;
  readonly #dispatcher: AlertDispatcher;
  readonly #maxSize: number;
  readonly #queue: Trace[] = [];
  #state: "new" | "running" | "stopped" = "new";
  #working: Promise<void> | undefined;

  constructor(client: AttestClient, assertions: readonly Assertion[], options?: ContinuousOptions) {
    this.#options = known(options, ...OPTIONS);
    const { name = "continuous", sampleRate = 1, maxSize, alertWebhook, alertSlackUrl } = this.#options;
    const scope = new IdScope(name);
    this.name = name;
    this.#client = client;
    this.#assertions = structuredClone([...assertions]);
    for (const assertion of this.#assertions) if (!assertion.assertion_id) scope.assign(assertion);
    this.#sampler = new Sampler(sampleRate);
    const size = maxSize ?? environmentNumber("ATTEST_CONTINUOUS_QUEUE_SIZE") ?? DEFAULT_QUEUE_SIZE;
    this.#maxSize = requireCount(maxSize === undefined ? "ATTEST_CONTINUOUS_QUEUE_SIZE" : "maxSize", size);
    this.#dispatcher = new AlertDispatcher({
      webhookUrl: alertWebhook ?? process.env.ATTEST_ALERT_WEBHOOK,
      slackUrl: alertSlackUrl ?? process.env.ATTEST_ALERT_SLACK_URL,
      timeoutMs: this.#options.dispatchTimeoutMs,
      onError: (error) => this.#report(error),
    });
  }

  start(): void {
    this.#state = "running";
    this.#working ??= this.#work();
  }

  /** Never waits. False if the trace was dropped. It is not copied, so leave it unchanged afterwards. */
  submit(trace: Trace): boolean {
    if (!this.#samples()) return true;
    if (this.#state === "stopped" || this.#queue.length >= this.#maxSize) {
      if (++this.stats.dropped === 1) logError("dropped a trace; stats.dropped counts any more");
      return false;
    }
    this.#queue.push(trace);
    if (this.#state === "running") this.#working ??= this.#work();
    return true;
  }

  /** Evaluates what is queued, for at most `drainTimeoutMs`, and drops the rest. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    await within(this.#options.drainTimeoutMs ?? 15_000, this.#working, () => {});
    const left = this.#queue.splice(0).length;
    this.stats.dropped += left;
    if (left > 0) logError(`stopped with ${left} traces unevaluated`);
  }

  /** Evaluates and alerts at once, without the queue. Null if the trace is not sampled. */
  async evaluateTrace(trace: Trace): Promise<EvaluateBatchResult | null> {
    return this.#samples() ? this.#evaluate(trace) : null;
  }

  #samples(): boolean {
    const sampled = this.#sampler.shouldSample();
    if (!sampled) this.stats.sampledOut++;
    return sampled;
  }

  async #work(): Promise<void> {
    await afterPendingWork(); // so that encoding the trace does not hold up the caller
    while (this.#queue.length > 0) {
      await this.#evaluate(this.#queue.shift() as Trace).catch((error) => this.#report(error));
    }
    this.#working = undefined;
  }

  async #evaluate(trace: Trace): Promise<EvaluateBatchResult> {
    const result = await this.#client.evaluateBatch(trace, this.#assertions);
    this.stats.evaluated++;
    const alerts: Alert[] = [];
    for (const row of result.results) {
      if (row.status !== "not_evaluated") alerts.push(...(await this.#alertsFor(row, trace)));
      else if (++this.stats.notEvaluatedRows === 1) logError(`got no verdict (${row.reason}); stats counts any more`);
    }
    this.stats.alerts += alerts.length;
    await Promise.all(alerts.map((alert) => this.#dispatcher.dispatch(alert)));
    return result;
  }

  async #alertsFor({ assertion_id, status, score }: AssertionResult, { trace_id }: Trace): Promise<Alert[]> {
    const threshold = this.#assertions.find((each) => each.assertion_id === assertion_id)?.spec.threshold;
    const staticThreshold = typeof threshold === "number" && threshold >= 0 && threshold <= 1 ? threshold : undefined;
    // A failure gets its alert even when its history cannot be read.
    const drift = await this.#client.queryDrift(assertion_id, 50, { staticThreshold }).catch((e) => this.#report(e));
    if (status !== "hard_fail" && drift?.status !== "drift_detected") return [];
    return [
      {
        runner: this.name,
        assertion_id,
        status: status === "hard_fail" ? status : "drift_detected",
        result_status: status,
        score,
        baseline_mean: drift?.count ? drift.mean : null,
        baseline_count: drift?.count ?? null,
        static_threshold: staticThreshold ?? null,
        trace_id,
      },
    ];
  }

  #report(error: unknown): undefined {
    this.stats.errors++;
    // A handler that throws, or rejects, must not take the application down.
    new Promise((resolve) => resolve((this.#options.onError ?? logError)(error))).catch(logError);
  }
}
