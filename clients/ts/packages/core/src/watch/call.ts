/** One model call on its way, whichever library carries it. */

import { builtin } from "../builtin.js";
import { isProviderHost } from "../egress.js";
import { AttestError, messageOf, ReplayError, ReplayMissError } from "../errors.js";
import { PLACEHOLDER_KEY } from "../rules.generated.js";
import type { Exchange, Gap, ReplayedCall } from "../wire.generated.js";
import { openWatches, owner } from "./context.js";
import { secretsAsHeaders } from "./fixture-file.js";
import { type HeaderMap, type HttpRequest, isModelCall, mayBeModelCall, secretHeaders } from "./requests.js";
import { noteUnseen, type WatchState } from "./state.js";

const LOST_CONTEXT: Gap = {
  cause: "a model was called from code that is not known to belong to this watch",
  remedy: "Start that code inside the watch, or bind its callbacks with AsyncResource.bind.",
};
const STILL_OPEN: Gap = {
  cause: "a model call had not ended when the watch did",
  remedy: "Await the agent inside the watch.",
};
// Not the 422 of `attest replay`, which LangChain.js retries for over a minute.
const REFUSED = 400;
// Taken now, since a test may fake the clocks later.
const [ORIGIN_MS, sinceOrigin] = [performance.timeOrigin, performance.now.bind(performance)];
const now = () => Number((ORIGIN_MS + sinceOrigin()).toFixed(3));

/** What the agent gets in place of a model's response. */
export type Reply = Pick<ReplayedCall, "status" | "headers" | "body">;

/** The copy of a call. Send the request, and tell this object what comes back. */
export class Call {
  readonly exchange: Exchange;
  readonly headers: Record<string, string>;
  /** What must stay out of a fixture. */
  readonly secrets: Record<string, string>;
  /** Settles its reservation. */
  settle: ((ended: Exchange) => void) | undefined;
  #chunks: Uint8Array[] | undefined = [];
  #encoding = "";
  #isRedirected = false;

  constructor(
    private readonly state: WatchState,
    request: HttpRequest,
    startedMs = now(),
  ) {
    const { url, method, body } = request;
    this.headers = secretHeaders(request.headers);
    const hasFixture = state.chain.some(({ mode }) => mode !== "live");
    this.secrets = hasFixture ? { ...secretsAsHeaders(), ...this.headers } : {};
    this.exchange = { url, method, request: body.toString(), status: 0, started_ms: startedMs };
    for (const each of state.chain) each.openCalls.add(this.#cutShort);
  }

  respond(status: number, headers: HeaderMap): void {
    if (status < 200) return;
    Object.assign(this.exchange, { status, content_type: `${headers["content-type"] ?? ""}` });
    this.#encoding = `${headers["content-encoding"] ?? ""}`.trim().toLowerCase();
    // The request that follows the redirect is the call.
    this.#isRedirected = (status === 307 || status === 308) && mayBeModelCall("POST", `${headers.location}`);
  }

  add(chunk: Uint8Array): void {
    this.#chunks?.push(Buffer.from(chunk));
  }

  /** Only the first call counts. */
  end(isWhole: boolean, outcome: Partial<Exchange> = {}): void {
    if (!this.#chunks) return;
    const response = decompress(Buffer.concat(this.#chunks), this.#encoding).toString();
    this.#chunks = undefined;
    const truncated = !isWhole && this.exchange.status !== 0;
    Object.assign(this.exchange, { response, truncated, ended_ms: now() }, outcome);
    this.settle?.(this.exchange);
    for (const each of this.state.chain) {
      each.openCalls.delete(this.#cutShort);
      if (!openWatches.has(each) || each.mode === "replay" || this.#isRedirected) continue;
      each.add(this.exchange, this.secrets);
    }
  }

  /** Ends the call without sending it. */
  answer({ status, headers, body, started_ms, ended_ms }: ReplayedCall): Reply {
    this.end(true, { status, content_type: headers["content-type"], response: body, started_ms, ended_ms });
    return { status, headers, body };
  }

  // Of a response that has begun, the engine can tell whether it is whole.
  readonly #cutShort = () => {
    if (this.exchange.status === 0) for (const each of this.state.chain) each.gaps.add(STILL_OPEN);
    this.end(false);
  };
}

/** A call to send, a reply to give in its place, or undefined for a request to leave alone. */
export async function intercept(
  context: WatchState | undefined,
  request: HttpRequest,
): Promise<Call | Reply | undefined> {
  if (!isModelCall(request)) return undefined;
  const state = context && owner(context);
  if (!state) {
    const error = noteUnseen(LOST_CONTEXT, context);
    if (error) return refusal(error.message);
    return context?.replayer || context?.budget ? refusal("the model was not called: its watch has ended") : undefined;
  }
  const call = new Call(state, request);
  const { replayer } = state;
  try {
    if (replayer) {
      const { status: _, ...params } = call.exchange;
      const reply = (await replayer.request("replay_call", { ...params, headers: call.secrets })) as ReplayedCall;
      if (reply.miss) state.stop(new ReplayMissError(reply.miss));
      return call.answer(reply.miss ? { ...reply, status: REFUSED } : reply);
    }
    const hasNoKey = Object.values(call.headers).some((value) => value.includes(PLACEHOLDER_KEY));
    if (hasNoKey && isProviderHost(new URL(request.url).hostname))
      throw new ReplayError("a live model call needs a key, and this client was built without one");
    if (state.budget) {
      call.settle = await state.budget.reserve(call.exchange);
      call.exchange.started_ms = now();
    }
    return call;
  } catch (error) {
    state.stop(error instanceof AttestError ? error : new AttestError(messageOf(error)));
    return call.answer({ ...refusal(messageOf(error)), started_ms: call.exchange.started_ms });
  }
}

/** With a body that every SDK reads. */
export function refusal(message: string): Reply {
  const body = JSON.stringify({ type: "error", error: { type: "attest_refused", message } });
  return { status: REFUSED, headers: { "content-type": "application/json", "x-attest-replay": "refused" }, body };
}

/** A stream that broke off keeps its beginning. What cannot be decoded stays as it is, and the engine finds a gap. */
function decompress(content: Buffer, encoding: string): Buffer {
  const zlib = builtin("zlib");
  const { Z_SYNC_FLUSH, BROTLI_OPERATION_FLUSH } = zlib.constants;
  try {
    if (/^(?:(?:x-)?gzip|deflate)$/.test(encoding)) return zlib.unzipSync(content, { finishFlush: Z_SYNC_FLUSH });
    if (encoding === "br") return zlib.brotliDecompressSync(content, { finishFlush: BROTLI_OPERATION_FLUSH });
    // From Node 22.15 on.
    return encoding === "zstd" ? Reflect.get(zlib, "zstdDecompressSync")(content) : content;
  } catch {
    return content;
  }
}
