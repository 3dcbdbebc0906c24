import { requestBlocking } from "./adapters/blocking.js";
import { copyEvidence } from "./json.js";
import type { AssertionResult, Status, Trace, Usage } from "./proto.js";
import { NO_USAGE } from "./rules.generated.js";
import { TraceTree } from "./trace-tree.js";
import { secretVariables } from "./watch/fixture-file.js";
import type { Explanation } from "./wire.generated.js";

export const OUTCOME_PASS = "pass";
export const OUTCOME_FAIL = "fail";
export const OUTCOME_SKIP = "skip";
export type Outcome = "pass" | "fail" | "skip";

/** Result rows, and what they mean for a test. */
export abstract class Enforceable {
  abstract readonly assertionResults: readonly AssertionResult[];

  abstract renderDiagnostics(): string;

  /** What follows `skipReason()` in a skipped test's message: what was not recorded, and how to record it. */
  skipCause(): string {
    return "";
  }

  get hardFailures(): AssertionResult[] {
    return this.withStatus("hard_fail");
  }

  get softFailures(): AssertionResult[] {
    return this.withStatus("soft_fail");
  }

  /** How often each reason occurs, in first-seen order. */
  get notEvaluatedReasons(): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const { reason = "unknown" } of this.withStatus("not_evaluated")) counts[reason] = (counts[reason] ?? 0) + 1;
    return counts;
  }

  /** A soft failure counts as passing. Having no rows at all does not. */
  outcome({ strict = false }: { strict?: boolean } = {}): Outcome {
    if (this.hardFailures.length > 0) return "fail";
    if (this.complete) return "pass";
    return strict ? "fail" : "skip";
  }

  /** Such as "not evaluated: simulation ×5". */
  skipReason(): string {
    const reasons = Object.entries(this.notEvaluatedReasons).map(([name, n]) => (n > 1 ? `${name} ×${n}` : name));
    return `not evaluated: ${reasons.join(", ") || "no assertions"}`;
  }

  /** Whether everything that was asked for has a verdict. */
  protected get complete(): boolean {
    return this.assertionResults.length > 0 && this.withStatus("not_evaluated").length === 0;
  }

  protected withStatus(...statuses: Status[]): AssertionResult[] {
    return this.assertionResults.filter((row) => statuses.includes(row.status));
  }
}

/** One run of an agent and, once it has been evaluated, a row for each assertion. */
export class AgentResult extends Enforceable {
  #explanation: Explanation | undefined;

  constructor(
    readonly trace: Trace,
    readonly assertionResults: readonly AssertionResult[] = [],
    readonly totalCost = 0,
    readonly totalDurationMs = 0,
    readonly usage: Usage = NO_USAGE,
    readonly budgetExceeded = false,
  ) {
    super();
  }

  /** There are rows, and every one is a pass. */
  get passed(): boolean {
    return this.passCount > 0 && this.passCount === this.assertionResults.length;
  }

  get failedAssertions(): AssertionResult[] {
    return this.withStatus("hard_fail", "soft_fail");
  }

  get notEvaluated(): AssertionResult[] {
    return this.withStatus("not_evaluated");
  }

  get passCount(): number {
    return this.withStatus("pass").length;
  }

  get failCount(): number {
    return this.failedAssertions.length;
  }

  /** Over evaluated assertions only; null when there are none. */
  get passRate(): number | null {
    const evaluated = this.passCount + this.failCount;
    return evaluated ? this.passCount / evaluated : null;
  }

  traceTree(): TraceTree {
    return new TraceTree(this.trace);
  }

  /** The engine writes the text. Unless it was loaded before, this blocks until an engine has answered. */
  renderDiagnostics(): string {
    return this.#explained().text;
  }

  override skipCause(): string {
    return this.notEvaluatedReasons.missing_evidence ? this.#explained().skip_cause : "";
  }

  #explained(): Explanation {
    this.#explanation ??= requestBlocking("explain_result", copyEvidence(this.#toExplain(), "")) as Explanation;
    return this.#explanation;
  }

  /** Gets the text for `renderDiagnostics` from a running engine. */
  async loadDiagnostics(client: { sendRequest(method: string, params: object): Promise<unknown> }): Promise<void> {
    const reply = await client
      .sendRequest("explain_result", this.#toExplain())
      // With the trace, a request may be too long. The rows alone still say what failed.
      .catch(() => client.sendRequest("explain_result", { ...this.#toExplain(), trace: undefined }));
    this.#explanation = reply as Explanation;
  }

  #toExplain(): object {
    return { rows: this.assertionResults, trace: this.trace, secrets: secretVariables().map(([, value]) => value) };
  }
}

/** Every failed and not-evaluated assertion, with what was expected and what was found. */
export function renderDiagnostics(result: AgentResult): string {
  return result.renderDiagnostics();
}

export function renderSummary(result: AgentResult): string {
  return [
    `${result.passCount} passed`,
    `${result.hardFailures.length} failed`,
    `${result.softFailures.length} soft`,
    `${result.notEvaluated.length} not evaluated`,
    `$${result.totalCost.toFixed(6)}`,
    `${result.totalDurationMs} ms`,
  ].join(" · ");
}
