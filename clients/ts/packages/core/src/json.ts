/** JavaScript values as plain JSON data. `JSON.stringify` alone would turn a Map or an Error into `{}` without a word. */
import { types } from "node:util";
import { EncodingError } from "./errors.js";
import type { JsonObject } from "./proto.js";
import { MAX_NESTING } from "./rules.generated.js";

/**
 * - evidence: what JSON has no place for is converted or left out;
 * - request: the same, but a trace that the engine has yet to read stays as it is;
 * - document: only plain data, whose undefined members are left out;
 * - operand: not even that, since `{ order: undefined }` would then match every order.
 */
type Rigour = "evidence" | "request" | "document" | "operand";
const isStrict = (rigour: Rigour) => rigour === "document" || rigour === "operand";
const DOCUMENTS = ["schema", "config", "world"];

/** The method of an adapter's trace that gives what to send in its place. */
export const UNREAD = Symbol.for("attest.unread");
type Unread = { [UNREAD]?: () => object };

/** Gathers its path while the stack unwinds. */
class Unencodable {
  readonly trail: { key: string | number; parent: object }[] = [];
  constructor(readonly problem: string) {}

  describe(root: string): string {
    const paths = new Map<object, string>();
    let path = root;
    for (const { key, parent } of this.trail.toReversed()) {
      if (paths.has(parent)) return `${path} is a cycle: it refers back to ${paths.get(parent)}`;
      paths.set(parent, path);
      path += typeof key === "number" ? `[${key}]` : path ? `.${key}` : key;
    }
    return `${path.length > 300 ? `${path.slice(0, 300)}…` : path} ${this.problem}`;
  }
}

/** A deep copy of something that an agent produced. */
export function copyEvidence<T>(value: T, path: string): T {
  return copyFrom(value, path, "evidence") as T;
}

/** A request's parameters, as JSON. */
export function requestText(params: object): string {
  return JSON.stringify(copyFrom(params, "", "request"));
}

/** A deep copy of plain data that has a canonical form. */
export function copyDocument<T>(value: T, path: string): T {
  return copyFrom(value, path, "document") as T;
}

/** A deep copy of a value that a check compares with. */
export function copyOperand(value: unknown, path: string): unknown {
  return copyFrom(value, path, "operand");
}

/** A deep copy of a spec, without its unset members. Nothing is guessed, since that could weaken the check. */
export function copySpec(spec: JsonObject): JsonObject {
  const members: JsonObject = {};
  for (const [key, value] of Object.entries(spec)) {
    if (value !== undefined)
      members[key] = copyFrom(value, `spec.${key}`, DOCUMENTS.includes(key) ? "document" : "operand");
  }
  return members;
}

export function isPlainObject(value: unknown): value is JsonObject {
  if (typeof value !== "object" || value === null) return false;
  // Not a comparison with Object.prototype, which differs between Vitest's VM contexts.
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

function copyFrom(value: unknown, path: string, rigour: Rigour): unknown {
  try {
    return copy(value, rigour, 0);
  } catch (error) {
    throw error instanceof Unencodable ? new EncodingError(error.describe(path)) : error;
  }
}

function copy(value: unknown, rigour: Rigour, depth: number): unknown {
  switch (typeof value) {
    case "string":
      // In a trace, the engine reads a lone surrogate as U+FFFD.
      if (isStrict(rigour) && !value.isWellFormed()) throw new Unencodable("holds a lone surrogate");
      return value;
    case "number":
      if (Number.isFinite(value)) return value;
      if (isStrict(rigour)) throw new Unencodable(`is ${value}, which is not a JSON number`);
      return { $nonfinite: String(value) };
    case "bigint":
      if (Number.isSafeInteger(Number(value))) return Number(value);
      throw new Unencodable("is a BigInt too large for a JavaScript number; convert it with String()");
    case "function":
    case "symbol":
      if (isStrict(rigour)) throw new Unencodable(`is a ${typeof value}, not JSON data`);
      return undefined;
    case "object":
      if (value === null) return null;
      // This also finds cycles, at no cost to values that have none.
      if (depth >= MAX_NESTING) throw new Unencodable(`is nested more than ${MAX_NESTING} levels deep`);
      return copyContainer((rigour === "request" && (value as Unread)[UNREAD]?.()) || value, rigour, depth + 1);
    default:
      if (value === undefined && rigour === "operand") throw new Unencodable("is undefined");
      return value;
  }
}

function copyContainer(original: object, rigour: Rigour, depth: number): unknown {
  const plain = Array.isArray(original) || (isPlainObject(original) && typeof original.toJSON !== "function");
  const value = plain ? original : convert(original, rigour);
  if (typeof value !== "object" || value === null) return copy(value, rigour, depth);
  let key: string | number = 0;
  try {
    if (Array.isArray(value)) {
      const items = [];
      for (key = 0; key < value.length; key++) items.push(copy(value[key], rigour, depth) ?? null);
      return items;
    }
    const members: JsonObject = {};
    for (key of Object.keys(value)) {
      if (isStrict(rigour)) copy(key, rigour, depth);
      const member = copy((value as JsonObject)[key], rigour, depth);
      if (member === undefined) continue;
      // Assigning to "__proto__" would set the prototype and lose the member.
      if (key === "__proto__") Object.defineProperty(members, key, { value: member, enumerable: true });
      else members[key] = member;
    }
    return members;
  } catch (error) {
    if (error instanceof Unencodable) error.trail.push({ key, parent: original });
    throw error;
  }
}

function convert(value: object, rigour: Rigour): unknown {
  if (types.isDate(value)) {
    if (Number.isNaN(value.getTime())) throw new Unencodable("is an invalid Date");
    return value.toISOString();
  }
  if (types.isMap(value)) return mapMembers(value);
  if (types.isSet(value)) return [...value];
  if (types.isBoxedPrimitive(value)) return value.valueOf();
  if (isThenable(value)) throw new Unencodable("is a Promise; await it first");
  if (isStrict(rigour))
    throw new Unencodable(`is a ${value.constructor?.name || "class instance"}, not plain JSON data`);
  if (types.isUint8Array(value)) return Buffer.from(value).toString("base64");
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value).toString("base64");
  if (types.isTypedArray(value)) return [...value];
  if (types.isRegExp(value)) return String(value);
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  if (types.isNativeError(value)) return { ...value, name: value.name, message: value.message };
  if (Object.keys(value).length === 0 && Symbol.toStringTag in value) {
    throw new Unencodable(`is a ${value[Symbol.toStringTag]}, whose content cannot be read; convert it to plain data`);
  }
  return value;
}

function mapMembers(map: ReadonlyMap<unknown, unknown>): JsonObject {
  const members: JsonObject = Object.create(null);
  for (const [key, member] of map) {
    if (!["string", "number", "bigint", "boolean"].includes(typeof key)) {
      throw new Unencodable(`is a Map with a key of type ${typeof key}; JSON keys are strings`);
    }
    if (String(key) in members) throw new Unencodable(`is a Map with two keys that both read "${key}"`);
    members[String(key)] = member;
  }
  return members;
}
