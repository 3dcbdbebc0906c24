/**
 * A session on the daemon that outlives the daemon's restart. It sends one request at a time, keeps those that the
 * daemon's notices name, and after a lost connection sends them again, and then the unanswered one.
 * `attestd/server/resuming.py` is the same for Python, and protocol/README.md has the notices.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { homedir } from "node:os";
import { PassThrough, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { type Environment, environmentNumber } from "../config.js";
import { messageOf } from "../errors.js";
import type { Transport } from "./transports.js";

const NOTICE = '{"jsonrpc":"2.0","method":"';
const RETRY_MS = 50;
const MOST_KEPT_CHARACTERS = 2 ** 28;
// Sockets that this process has waited for in vain. It does not wait again, or every test would.
const givenUp = new Set<string>();

export function reconnectMs(environment?: Environment): number {
  return 1000 * (environmentNumber("ATTEST_RECONNECT_S", environment) ?? 10);
}

/** A reply, or whether the daemon may have begun the request that it did not answer. */
type Outcome = { reply: string; notices: string[] } | { mayHaveBegun: boolean };

export class DaemonSession implements Transport {
  readonly replies = new PassThrough();
  readonly requests = new Writable({
    decodeStrings: false,
    write: (line: string, _, done) =>
      void this.#request(line).then(
        (reply) => done(void this.replies.write(`${reply}\n`)),
        (error) => this.#stop(messageOf(error)),
      ),
  });
  #stop!: (why: string) => void;
  readonly ended = new Promise<string>((resolve) => (this.#stop = resolve));

  readonly #greeting = `${NOTICE}resumable","params":["${randomBytes(16).toString("hex")}"]}\n`;
  // The first group is the session's own.
  readonly #kept = new Map<string, string[]>();
  #keptCharacters = 0;
  #link: { socket: Socket; nextLine: () => Promise<string | undefined>; unsent: string } | undefined;
  #waitedMs = 0;
  #hasEnded = false;

  constructor(
    readonly path: string,
    readonly waitMs: number,
  ) {}

  async end(): Promise<void> {
    this.#hasEnded = true;
    this.#link?.socket.destroy();
  }

  async #request(line: string): Promise<string> {
    this.#waitedMs = 0;
    if (!this.#link) await this.#connect();
    for (let isResent = false; ; ) {
      const outcome = await this.#exchange(line, isResent);
      if ("reply" in outcome) {
        for (const notice of outcome.notices) this.#note(JSON.parse(notice), line);
        return outcome.reply;
      }
      // A request that two daemons did not survive may be the cause.
      if (isResent && outcome.mayHaveBegun) throw this.#closed();
      isResent ||= outcome.mayHaveBegun;
      while (!(await this.#resume()));
    }
  }

  async #resume(): Promise<boolean> {
    this.#link?.socket.destroy();
    await this.#pause(this.waitMs, this.#closed());
    await this.#connect();
    for (const line of [...this.#kept.values()].flat())
      if (!("reply" in (await this.#exchange(line, true)))) return false;
    return true;
  }

  async #connect(): Promise<void> {
    for (;;) {
      const socket = connect({ path: this.path.replace(/^~(?=\/)/, homedir) }).unref();
      try {
        await once(socket, "connect");
        givenUp.delete(this.path);
        this.#link = { socket, nextLine: linesOf(socket), unsent: this.#greeting };
        if (this.#hasEnded) socket.destroy();
        return;
      } catch (error) {
        const mayPass = ["ENOENT", "ECONNREFUSED", "EAGAIN"].includes((error as NodeJS.ErrnoException).code ?? "");
        const remedy = `run \`attestd serve --socket ${this.path}\`, or unset it`;
        const absence = new Error(`no daemon answers at ATTEST_SOCKET (${messageOf(error)}); ${remedy}`);
        await this.#pause(mayPass && !givenUp.has(this.path) ? this.waitMs : 0, absence);
      }
    }
  }

  async #pause(waitMs: number, problem: Error): Promise<void> {
    this.#waitedMs += RETRY_MS;
    if (this.#waitedMs > waitMs) givenUp.add(this.path);
    if (this.#waitedMs > waitMs || this.#hasEnded) throw problem;
    await setTimeout(RETRY_MS);
  }

  async #exchange(line: string, isResent: boolean): Promise<Outcome> {
    const link = this.#link;
    if (!link) throw this.#closed();
    const text = link.unsent + (isResent ? `${NOTICE}resent"}\n` : "") + line;
    link.unsent = "";
    const wasSent = new Promise<boolean>((resolve) => link.socket.write(text, (error) => resolve(!error)));
    const notices: string[] = [];
    for (;;) {
      const value = await link.nextLine();
      if (value === `${NOTICE}closing"}`) return { mayHaveBegun: false };
      if (value === undefined) return { mayHaveBegun: await wasSent };
      if (!value.startsWith(NOTICE)) return { reply: value, notices };
      notices.push(value);
    }
  }

  #note({ method, params }: { method: string; params?: unknown }, line: string): void {
    const group = JSON.stringify(params);
    if (method === "ended") this.#hasEnded = true;
    if (method === "forget") this.#forget(group);
    if (method !== "keep") return;
    if (!this.#kept.get(group)?.push(line)) this.#kept.set(group, [line]);
    this.#keptCharacters += line.length;
    while (this.#keptCharacters > MOST_KEPT_CHARACTERS && this.#kept.size > 1) {
      this.#forget([...this.#kept.keys()][1] ?? "");
    }
  }

  #forget(group: string): void {
    for (const line of this.#kept.get(group) ?? []) this.#keptCharacters -= line.length;
    this.#kept.delete(group);
  }

  #closed(): Error {
    return new Error(`the daemon at ${this.path} closed the connection`);
  }
}

/** Gives each whole line, and then undefined. `readline` would also give one that the daemon's end cut short. */
function linesOf(socket: Socket): () => Promise<string | undefined> {
  const whole: string[] = [];
  let [partial, wake] = ["", () => {}];
  socket.setEncoding("utf8").on("data", (text: string) => {
    const [first, ...rest] = text.split("\n");
    whole.push(partial + first, ...rest);
    partial = whole.pop() ?? "";
    wake();
  });
  socket.on("error", () => {}).on("close", () => wake());
  return async () => {
    while (whole.length === 0 && !socket.closed) await new Promise<void>((resolve) => (wake = resolve));
    return whole.shift();
  };
}
