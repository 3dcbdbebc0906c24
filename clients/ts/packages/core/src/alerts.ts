/** Sends an alert to a webhook and to Slack. */
import { printable } from "./diagnostics.js";
import { AttestError, messageOf } from "./errors.js";

export interface Alert {
  runner: string;
  assertion_id: string;
  status: "hard_fail" | "drift_detected";
  result_status: string;
  score: number;
  baseline_mean: number | null;
  baseline_count: number | null;
  static_threshold: number | null;
  trace_id: string;
}

export interface DispatcherOptions {
  webhookUrl?: string;
  slackUrl?: string;
  timeoutMs?: number;
  onError?: (error: unknown) => unknown;
}

/** An alert was not delivered. The message never holds the URL, which is a secret. */
export class AlertError extends AttestError {
  override name = "AlertError";
}

const SLACK_FIELDS = ["status", "score", "baseline_mean", "baseline_count", "static_threshold", "trace_id"] as const;

export function logError(error: unknown): void {
  console.warn(`[attest] continuous evaluation: ${printable(messageOf(error))}`);
}

export class AlertDispatcher {
  readonly #options: DispatcherOptions;

  constructor(options: DispatcherOptions = {}) {
    for (const url of [options.webhookUrl, options.slackUrl]) {
      if (url && !(/^https?:\/\//i.test(url) && URL.canParse(url))) {
        throw new TypeError("an alert URL must start with http:// or https://");
      }
    }
    this.#options = options;
  }

  /** Posts to both at once. A failure goes to `onError`, and is never thrown. */
  async dispatch(alert: Alert): Promise<void> {
    const { webhookUrl, slackUrl } = this.#options;
    await Promise.all([
      webhookUrl && this.#send("webhook", webhookUrl, alert),
      slackUrl && this.#send("Slack", slackUrl, { text: slackText(alert) }),
    ]);
  }

  async #send(target: string, url: string, body: object): Promise<void> {
    const { timeoutMs = 10_000, onError = logError } = this.#options;
    let problem: string;
    try {
      const reply = await fetch(url, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
        // A redirect would turn the POST into a GET, and lose the alert without a word.
        redirect: "manual",
        signal: AbortSignal.timeout(timeoutMs),
      });
      await reply.body?.cancel();
      if (reply.ok) return;
      problem = `HTTP ${reply.status}`;
    } catch (error) {
      const { cause, name } = error as Error & { cause?: { code?: string } };
      problem = cause?.code ?? name;
    }
    onError(new AlertError(`the ${target} alert was not delivered: ${problem}`));
  }
}

function slackText(alert: Alert): string {
  const fields = SLACK_FIELDS.map((name) => `${name}=${alert[name] ?? null}`);
  const text = printable([`runner=${alert.runner}`, `assertion=${alert.assertion_id}`, ...fields].join(" "));
  // So that no id can mention a channel.
  return `[attest] drift alert — ${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")}`;
}
