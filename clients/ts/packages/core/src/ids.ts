/** Stable assertion ids (scheme 2), built on canonical JSON (RFC 8785). */
import { createHash, randomUUID } from "node:crypto";
import { copyDocument } from "./json.js";
import type { Assertion, JsonObject } from "./proto.js";

export function assertionIdOf(scopeId: string, type: string, spec: JsonObject | undefined, occurrence: number): string {
  const identity = identityOf(copyDocument(type, "type"), copyDocument(spec ?? {}, "spec"));
  return digest(copyDocument(scopeId, "scope id"), identity, occurrence);
}

/** Gives out the ids of one test, or of one trial of it. */
export class IdScope {
  readonly #occurrences = new Map<string, number>();
  readonly #given = new WeakMap<Assertion, string>();
  readonly scopeId: string;

  constructor(scopeId: string) {
    this.scopeId = scopeId.toWellFormed();
  }

  /** Sets the assertion's id and scope. One that this scope has seen before keeps its id. */
  assign(assertion: Assertion): void {
    let id = this.#given.get(assertion);
    if (id === undefined) {
      const identity = identityOf(assertion.type, assertion.spec);
      const occurrence = this.#occurrences.get(identity) ?? 0;
      this.#occurrences.set(identity, occurrence + 1);
      id = digest(this.scopeId, identity, occurrence);
      this.#given.set(assertion, id);
    }
    assertion.assertion_id = id;
    assertion.scope_id = this.scopeId;
  }
}

export function randomId(prefix: string, digits: number): string {
  return prefix + randomUUID().slice(-digits);
}

// An effect's snapshot is its evidence, so it is no part of its identity.
function identityOf(type: string, spec: JsonObject): string {
  if (type !== "effect") return `${JSON.stringify(type)},${canonical(spec)}`;
  const { world: _, ...withoutWorld } = spec;
  return `"effect",${canonical(withoutWorld)}`;
}

function digest(scopeId: string, identity: string, occurrence: number): string {
  const hash = createHash("sha256").update(`[${JSON.stringify(scopeId)},${identity},${occurrence}]`);
  return `a2_${hash.digest("hex").slice(0, 32)}`;
}

// The RFC is JSON.stringify with keys in the order of a default sort.
function canonical(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  const members = Object.keys(value)
    .sort()
    .map((key) => `${JSON.stringify(key)}:${canonical((value as JsonObject)[key])}`);
  return `{${members.join(",")}}`;
}
