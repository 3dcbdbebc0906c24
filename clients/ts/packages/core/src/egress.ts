/**
 * A guard against test code that calls a model provider by accident. It is best effort, and no sandbox. The engine is
 * another process, so judges and embeddings are not affected.
 */
import { Socket } from "node:net";
import tls from "node:tls";
import { AttestError, EgressBlockedError } from "./errors.js";
import { type Undo, undoAll, wrap } from "./patching.js";
import { PROVIDER_HOSTS } from "./rules.generated.js";
import { shared } from "./shared.js";

const guard = shared<{ undo?: Undo }>("egressGuard", () => ({}));
let compiled: { extra: string; pattern: RegExp } | undefined;

/** ATTEST_EGRESS_HOSTS adds comma-separated names, in which `*` matches anything. */
export function isProviderHost(host: string): boolean {
  const extra = process.env.ATTEST_EGRESS_HOSTS ?? "";
  if (compiled?.extra !== extra) {
    const names = [...PROVIDER_HOSTS, ...extra.split(/[\s,]+/).filter(Boolean)];
    const escaped = names.map((name) => name.replace(/[^\w*-]/g, "\\$&").replaceAll("*", ".*"));
    compiled = { extra, pattern: new RegExp(`^(?:${escaped.join("|")})\\.?$`, "i") };
  }
  return compiled.pattern.test(host);
}

/** Whether `mode`, or else ATTEST_EGRESS, says `block`. A typo is an error, since it would leave the guard off. */
export function egressBlockRequested(mode?: string): boolean {
  const chosen = (mode ?? process.env.ATTEST_EGRESS ?? "").trim().toLowerCase() || "allow";
  if (chosen !== "allow" && chosen !== "block")
    throw new AttestError(`ATTEST_EGRESS must be allow or block, not "${chosen}"`);
  return chosen === "block";
}

/** Makes connecting to a provider, or starting TLS with one, throw. Returns false if the guard was on already. */
export function installEgressGuard(): boolean {
  if (guard.undo) return false;
  // Behind a proxy, the provider's name appears only in the TLS handshake.
  guard.undo = undoAll([wrap(Socket.prototype, "connect", refuseProviders), wrap(tls, "connect", refuseProviders)]);
  return true;
}

export function isEgressGuarded(): boolean {
  return guard.undo !== undefined;
}

export function uninstallEgressGuard(): void {
  guard.undo?.();
  guard.undo = undefined;
}

function refuseProviders(connect: (...args: unknown[]) => unknown, ...args: unknown[]): unknown {
  for (const given of args.flat() as ({ host?: unknown; servername?: unknown } | undefined)[]) {
    const host = [given, given?.host, given?.servername].find((it) => typeof it === "string" && isProviderHost(it));
    if (host) {
      throw new EgressBlockedError(
        `test code tried to reach ${host} while egress is blocked; mock that call, or set ATTEST_EGRESS=allow`,
      );
    }
  }
  return connect(...args);
}
