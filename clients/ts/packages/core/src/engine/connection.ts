/** JSON-RPC over a transport. The engine serves requests in order, so only the oldest one is ever on the clock. */
import { clearTimeout, setTimeout } from "node:timers";
import { printable } from "../diagnostics.js";
import { ConnectionError, EngineTimeoutError, ProtocolDesyncError, ProtocolError } from "../errors.js";
import type { ErrorData } from "../proto.js";
import type { Transport } from "./transports.js";

// Node fires a longer timer at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

interface Reply {
  id?: number | null;
  result?: unknown;
  error?: { code: number; message: string; data?: ErrorData };
}

interface Request {
  id: number;
  method: string;
  timeoutMs: number;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class Connection {
  readonly #transport: Transport;
  readonly #waiting: Request[] = [];
  #lastId = 0;
  #partialLine = "";
  // Also what keeps Node alive while a reply is due.
  #timer: NodeJS.Timeout | undefined;
  #closedBecause: string | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
    transport.replies.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    void transport.ended.then((why) => this.#failAll(why));
  }

  get isOpen(): boolean {
    return this.#closedBecause === undefined;
  }

  /** `params` is JSON text. */
  request(method: string, params: string, timeoutMs: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw new ConnectionError(`${method} was not sent: ${this.#closedBecause}`);
      const id = ++this.#lastId;
      this.#transport.requests.write(
        `{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(method)},"params":${params}}\n`,
      );
      if (this.#waiting.push({ id, method, timeoutMs, resolve, reject }) === 1) this.#startClock();
    });
  }

  async close(why: string, { force }: { force: boolean }): Promise<void> {
    this.#failAll(why);
    await this.#transport.end(force);
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) if (this.isOpen && line.trim()) this.#settle(line);
  }

  #settle(line: string): void {
    const request = this.#waiting[0];
    const reply = parse(line);
    // A refusal has no id when the engine could not read one.
    if (!request || !reply || (reply.id !== request.id && !(reply.id === null && reply.error))) {
      const sent = `it sent: ${printable(line.slice(0, 200))}`;
      this.#abandon(new ProtocolDesyncError("the engine sent something other than the reply that was due", [sent]));
      return;
    }
    this.#waiting.shift();
    this.#startClock();
    if (reply.error) request.reject(new ProtocolError(reply.error.code, reply.error.message, reply.error.data));
    else request.resolve(reply.result);
  }

  #startClock(): void {
    clearTimeout(this.#timer);
    const request = this.#waiting[0];
    if (!request) return;
    const expire = () => this.#abandon(new EngineTimeoutError(request.method, request.timeoutMs));
    this.#timer = setTimeout(expire, Math.min(request.timeoutMs, MAX_TIMER_MS));
  }

  /** Fails the oldest request with `error`, and gives up on this engine. */
  #abandon(error: Error): void {
    this.#waiting.shift()?.reject(error);
    void this.close(`the engine was restarted, because ${error.message}`, { force: true });
  }

  #failAll(why: string): void {
    this.#closedBecause ??= why;
    clearTimeout(this.#timer);
    for (const { method, reject } of this.#waiting.splice(0)) reject(new ConnectionError(`${method} was lost: ${why}`));
  }
}

function parse(line: string): Reply | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
