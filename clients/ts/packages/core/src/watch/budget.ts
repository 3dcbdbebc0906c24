/** Has the engine reserve each live call of an agent before it is sent. */
import type { AttestClient } from "../engine/client.js";
import { BudgetExceededError, messageOf } from "../errors.js";
import type { BatchBudget, Charge, Exchange, Reserved, Settled } from "../wire.generated.js";
import type { WatchHost } from "./host.js";

/** US dollars for a million tokens. */
export interface Prices {
  input: number;
  output: number;
}

export class Budget {
  readonly #charge: Charge & { agent_usd: number };
  readonly #seen: Record<string, number> = {};

  constructor(
    readonly host: WatchHost,
    private readonly client: AttestClient,
    traceId: string,
    readonly limits: BatchBudget[],
    readonly prices: Prices | undefined,
  ) {
    this.#charge = { trace_id: traceId, agent_usd: 0, watched: true };
    host.charges.push(this.#charge);
  }

  /** Returns the function that settles the call. Throws BudgetExceededError. */
  reserve({ url, method, request }: Exchange): Promise<(ended: Exchange) => void> {
    return this.host.spend(async () => {
      const test = { budgets: this.limits, charges: this.host.charges };
      const prices = this.prices && [this.prices.input, this.prices.output];
      const params = { url: url.split("?")[0], method, request, test, seen: this.#seen, prices };
      const held = (await this.client.sendRequest("reserve_call", params).catch((error) => {
        throw new BudgetExceededError(`the agent's model call was not sent: it was not reserved: ${messageOf(error)}`);
      })) as Reserved;
      if (held.refusal) throw new BudgetExceededError(held.refusal.message, held.refusal.run);
      this.#add(held.usd ?? 0);
      // If it cannot be settled, the reservation stays counted.
      return (ended) => void this.host.spend(() => this.#settle(held, ended)).catch(() => {});
    });
  }

  settled(): Promise<void> {
    return this.host.spend(async () => {});
  }

  async #settle({ reservation, usd = 0 }: Reserved, ended: Exchange): Promise<void> {
    const exchange = { ...ended, url: "", request: undefined };
    const settled = (await this.client.sendRequest("settle_call", { reservation, exchange })) as Settled;
    for (const [name, count] of Object.entries(settled.seen)) this.#seen[name] = Math.max(count, this.#seen[name] ?? 0);
    this.#add(settled.usd - usd);
  }

  // Rounded, so that the errors of binary fractions do not add up.
  #add(usd: number): void {
    this.#charge.agent_usd = Math.max(0, Number((this.#charge.agent_usd + usd).toFixed(12)));
  }
}
