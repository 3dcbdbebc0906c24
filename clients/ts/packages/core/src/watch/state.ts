/** One open watch: what the hooks know of it, and its requests to the engine. */
import type { AttestClient } from "../engine/client.js";
import { type AttestError, BudgetExceededError, messageOf, ReplayError } from "../errors.js";
import { randomId } from "../ids.js";
import type { Exchange, FinishedWatch, FinishWatchParams, Gap, Started, StartParams } from "../wire.generated.js";
import type { Budget } from "./budget.js";
import { current, openWatches, owner } from "./context.js";
import type { WatchHost } from "./host.js";

// A request may be 16 MiB, and escaping or encoding a character can make six bytes of it.
const PIECE_CHARACTERS = 2 ** 21;

export class WatchState {
  readonly id = randomId("trc_", 12);
  /** A call belongs to its watch and to all those around it. */
  readonly chain: WatchState[];
  readonly client: AttestClient;
  readonly gaps = new Set<Gap>();
  /** For each call that has not ended, the function that cuts its copy short. */
  readonly openCalls = new Set<() => void>();
  mode: StartParams["mode"] = "live";
  budget: Budget | undefined;
  /** What the watch throws at its end, whatever the agent did about it. */
  error: AttestError | undefined;
  #started: Promise<Started> | undefined;
  #calls: Exchange[] = [];
  #headers: object[] = [];
  #characters = 0;
  readonly #sent: Promise<unknown>[] = [];

  constructor(
    readonly host: WatchHost,
    outer: WatchState | undefined,
  ) {
    this.chain = [this, ...(outer?.chain ?? [])];
    this.client = host.client;
  }

  get replayer(): WatchState | undefined {
    return this.chain.find((each) => each.mode === "replay");
  }

  /** A live watch is started only when it has something to send. */
  start(params: Partial<StartParams> = {}): Promise<Started> {
    this.#started ??= this.#start(params);
    return this.#started;
  }

  request(method: string, params: object = {}): Promise<unknown> {
    return this.client.sendRequest(method, { ...params, trace_id: this.id });
  }

  add(call: Exchange, headers: object): void {
    const characters = `${call.request}`.length + `${call.response}`.length;
    if (this.#characters + characters > PIECE_CHARACTERS) this.#flush();
    this.#calls.push(call);
    if (this.mode === "record") this.#headers.push(headers);
    this.#characters += characters;
  }

  async finish(params: Partial<FinishWatchParams>): Promise<FinishedWatch> {
    this.#flush();
    await Promise.all([this.start(), ...this.#sent]);
    return (await this.request("finish_watch", { ...params, gaps: [...this.gaps] })) as FinishedWatch;
  }

  close(): void {
    this.#calls = [];
    // An engine that has gone holds nothing.
    this.#started?.then(() => this.request("close_watch")).catch(() => {});
  }

  stop(error: AttestError): void {
    // The first error holds, unless it would only skip the test.
    if (this.error && !(this.error instanceof BudgetExceededError && this.error.isRun)) return;
    this.error = error;
    this.host.stop(error);
    if (this.chain[1]) owner(this.chain[1])?.stop(error);
  }

  /** Returns the error if the call must not go out, since it can be neither replayed nor reserved. */
  noteUnseen(gap: Gap): AttestError | undefined {
    for (const each of this.chain) each.gaps.add(gap);
    if (!this.replayer && !this.budget) return undefined;
    const error = this.replayer
      ? new ReplayError(`${gap.cause}, so it cannot be replayed. ${gap.remedy}`)
      : new BudgetExceededError(`${gap.cause}, so its cost cannot be reserved. ${gap.remedy}`);
    this.stop(error);
    return error;
  }

  async #start({ fixture = "", ...params }: Partial<StartParams>): Promise<Started> {
    await this.client.engine.requireCapability("watching", "watch()");
    for (let start = 0; ; ) {
      let end = start + PIECE_CHARACTERS;
      // Not between the halves of a surrogate pair.
      if ((fixture.codePointAt(end - 1) ?? 0) > 0xffff) end++;
      const piece = { fixture: fixture.slice(start, end) || undefined, more: end < fixture.length };
      const reply = await this.request("start_watch", { ...(start === 0 && params), ...piece, mode: this.mode });
      if (!piece.more) return reply as Started;
      start = end;
    }
  }

  #flush(): void {
    const [exchanges, headers] = [this.#calls.splice(0), this.#headers.splice(0)];
    this.#characters = 0;
    if (exchanges.length === 0) return;
    const lose = (error: unknown) =>
      this.gaps.add({
        cause: `the engine did not take a model call: ${messageOf(error)}`,
        remedy: "Keep each call under 16 MiB, and a watch under 512 MiB.",
      });
    this.#sent.push(
      this.start()
        .then(() => this.request("add_calls", { exchanges, headers }))
        .catch(lose),
    );
  }
}

/** For a model call that cannot be copied. With no watch around it, it may belong to any that is open. */
export function noteUnseen(gap: Gap, state = current.getStore()): AttestError | undefined {
  const found = owner(state);
  return (found ? [found] : [...openWatches]).map((each) => each.noteUnseen(gap)).find(Boolean);
}
