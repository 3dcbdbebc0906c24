import { withVerdicts } from "../chain/validators.js";
import { environmentFlag, isSimulationMode } from "../config.js";
import { ProtocolDesyncError } from "../errors.js";
import { randomId } from "../ids.js";
import { copyDocument } from "../json.js";
import type * as Proto from "../proto.js";
import { CONVERSATION_CAPABILITY, NO_USAGE, OUR_SPEC_MEMBERS, UPSTREAM_TRACE_CHECKS } from "../rules.generated.js";
import { keptAnswers } from "../watch/answers.js";
import type { Accepted, DriftResult, Spending } from "../wire.generated.js";
import { snapshotsFor } from "../world/running.js";
import type { EngineManager, RequestOptions } from "./manager.js";

const STATUSES: readonly string[] = ["pass", "soft_fail", "hard_fail", "not_evaluated"];

export interface BatchOptions extends RequestOptions {
  budget?: Proto.BatchBudget;
  context?: Proto.BatchContext;
  /** For a test runner: the test's budgets and earlier charges. The result then has a `charge`. */
  test?: Spending;
}

/** The protocol's methods. Calls may overlap. */
export class AttestClient {
  constructor(readonly engine: EngineManager) {
    engine.attachClient(this);
  }

  /** The engine's replies are always read, so this and `stopReader` have nothing to do. */
  startReader(): void {}

  async stopReader(): Promise<void> {}

  sendRequest(method: string, params?: object, options?: RequestOptions): Promise<unknown> {
    return this.engine.sendRequest(method, params, options);
  }

  async evaluateBatch(
    trace: Proto.Trace,
    assertions: readonly Proto.Assertion[],
    { budget, context, test, timeout }: BatchOptions = {},
  ): Promise<Proto.EvaluateBatchResult> {
    const feature = assertions.map(conversationFeature).find(Boolean);
    if (feature) await this.engine.requireCapability(CONVERSATION_CAPABILITY, feature);
    for (const snapshot of snapshotsFor(assertions)) await snapshot;
    const sent = assertions.map((each) =>
      each.assertion_id ? each : { ...each, assertion_id: randomId("assert_", 8) },
    );
    for (const [at, each] of sent.entries()) if (each.spec?.validator) sent[at] = await withVerdicts(each, trace, this);
    // A NaN would be sent as null, which means no limit.
    const params = { trace, assertions: sent, budget: copyDocument(budget, "budget"), context, test };
    const kept = keptAnswers.get(trace?.trace_id);
    if (kept) Object.assign(params, { answers: kept.answers, answers_only: kept.isClosed });
    const batch = (await this.sendRequest("evaluate_batch", params, { timeout })) as Proto.EvaluateBatchResult;
    requireSameIds(sent, batch.results);
    for (const row of batch.results) if (!STATUSES.includes(row.status)) row.status = "not_evaluated";
    batch.usage ??= NO_USAGE;
    await kept?.keep(batch.answers, batch.unanswered ?? 0);
    return batch;
  }

  async submitPluginResult(
    traceId: string,
    pluginName: string,
    assertionId: string,
    status: Exclude<Proto.Status, "not_evaluated">,
    score: number,
    explanation: string,
    options?: RequestOptions,
  ): Promise<boolean> {
    const result = { status, score, explanation };
    const params = { trace_id: traceId, plugin_name: pluginName, assertion_id: assertionId, result };
    return ((await this.sendRequest("submit_plugin_result", params, options)) as Accepted).accepted;
  }

  /** The engine accepts `windowSize`, and always reads the newest 50 scores. */
  async queryDrift(
    assertionId: string,
    windowSize = 50,
    { staticThreshold, timeout }: RequestOptions & { staticThreshold?: number } = {},
  ): Promise<Omit<Proto.DriftReport, "status"> & { status: Proto.DriftReport["status"] | "no_data" }> {
    if (this.#simulating) {
      return {
        assertion_id: assertionId,
        mean: 0,
        stddev: 0,
        count: 0,
        latest_score: 0,
        deviation: 0,
        status: "no_data",
      };
    }
    const params = { assertion_id: assertionId, window_size: windowSize, static_threshold: staticThreshold };
    return ((await this.sendRequest("query_drift", params, { timeout })) as DriftResult).report;
  }

  /** The next message of a simulated user, written by the judge model. */
  async generateUserMessage(
    persona: Proto.SimulatePersona,
    conversationHistory: readonly Proto.ConversationMessage[],
    faultConfig?: Proto.SimulateFaultConfig,
    options?: RequestOptions,
  ): Promise<string> {
    if (this.#simulating) return `[simulation] Hello from ${persona.name}`;
    const params = { persona, conversation_history: conversationHistory, fault_config: faultConfig };
    return ((await this.sendRequest("generate_user_message", params, options)) as { message: string }).message;
  }

  get #simulating(): boolean {
    return isSimulationMode() || environmentFlag("ATTEST_SIMULATION", this.engine.spawnEnv);
  }
}

/** The part of the spec that needs the capability, if any does. */
function conversationFeature({ type, spec }: Proto.Assertion): string | undefined {
  if (type === "trace" && spec?.check && !UPSTREAM_TRACE_CHECKS.includes(`${spec.check}`)) return `${spec.check}`;
  return spec?.target === "conversation" ? 'target "conversation"' : OUR_SPEC_MEMBERS.find((name) => spec?.[name]);
}

function requireSameIds(sent: readonly Proto.Assertion[], rows: readonly Proto.AssertionResult[] | undefined): void {
  const returned = new Set(rows?.map((row) => row.assertion_id));
  const missing = sent.filter(({ assertion_id }) => !returned.has(assertion_id));
  if (missing.length === 0 && rows?.length === sent.length) return;
  throw new ProtocolDesyncError(
    `the engine returned ${rows?.length ?? "no"} rows that do not match the ${sent.length} assertions sent`,
    missing.slice(0, 10).map(({ assertion_id }) => `no row for ${assertion_id}`),
  );
}
