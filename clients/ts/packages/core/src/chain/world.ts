/** Checks of what the agent left behind, on a snapshot of the world's records. */
import { isPlainObject } from "../json.js";
import { known } from "../options.js";
import type { JsonObject } from "../proto.js";
import type { List } from "./base.js";

/** A field of the record of `resource` that has the same value of `on`. */
export interface Related {
  readonly resource: string;
  readonly field: string;
  readonly on: string;
}

export interface WhereOptions {
  /** Keeps only the records with these values. */
  where?: JsonObject;
}
export interface CountOptions extends WhereOptions {
  equals?: number;
  atMost?: number;
  atLeast?: number;
}

/** Each member is by resource. */
export interface ExpectedChanges {
  /** Some fields of each new record. */
  created?: Readonly<Record<string, List<JsonObject>>>;
  /** For each id, every field that changed. */
  updated?: Readonly<Record<string, Readonly<Record<string, JsonObject>>>>;
  /** The ids. */
  deleted?: Readonly<Record<string, List<string>>>;
}

/** For `sum` and `matches`: `related("orders", "cents", { on: "order_id" })` is the matching order's amount. */
export function related(resource: string, field: string, options: { on: string }): Related {
  const names = { resource, field, on: known(options, "on").on as string };
  requireNames(names);
  return Object.freeze(names);
}

/** Each method adds one check, and returns the chain. */
export class WorldChecks<C> {
  constructor(private readonly append: (spec: JsonObject) => C) {}

  /** The number of records is exactly `equals`, or within the bounds. */
  count(resource: string, options: CountOptions): C {
    const { equals, atMost, atLeast, where } = known(options, "equals", "atMost", "atLeast", "where");
    const bounded = atMost !== undefined || atLeast !== undefined;
    if (equals === undefined && !bounded) throw new Error("count needs equals, atMost or atLeast");
    if (equals !== undefined && bounded) throw new Error("count takes equals or bounds (atMost, atLeast), not both");
    return this.#add({ check: "count", resource, equals, at_most: atMost, at_least: atLeast }, where);
  }

  /** No two records agree on all the fields in `by`. */
  unique(resource: string, options: WhereOptions & { by: string | List<string> }): C {
    const { by, where } = known(options, "by", "where");
    if (!by?.length) throw new Error("unique needs at least one field in by");
    return this.#add({ check: "unique", resource, fields: [by].flat() }, where);
  }

  /** Each record has an idempotency key of its own. */
  idempotent(resource: string, options?: WhereOptions & { key?: string }): C {
    const { key = "idempotency_key", where } = known(options, "key", "where");
    return this.#add({ check: "idempotent", resource, field: key }, where);
  }

  /** The field's total is at most a number or, for each related record, at most that record's field. */
  sum(resource: string, field: string, options: WhereOptions & { atMost: number | Related }): C {
    requireNames({ resource, field });
    const { atMost, where } = known(options, "atMost", "where");
    if (!isRelated(atMost) && !Number.isFinite(atMost)) {
      throw new TypeError("atMost must be a finite number or related(...)");
    }
    return this.#add(
      { check: "sum", resource, field, at_most: isRelated(atMost) ? { related: atMost } : atMost },
      where,
    );
  }

  /** Each record's field equals that of its related record. */
  matches(resource: string, field: string, target: Related, options?: WhereOptions): C {
    requireNames({ resource, field });
    if (!isRelated(target)) throw new TypeError("matches needs related(...) as its target");
    return this.#add({ check: "matches", resource, field, related: target }, known(options, "where").where);
  }

  /** Exactly these records changed since the world began, and nothing else. */
  changed(changes?: ExpectedChanges): C {
    return this.append({ check: "changed", ...known(changes, "created", "updated", "deleted") });
  }

  #add(spec: JsonObject, where: JsonObject | undefined): C {
    return this.append(isPlainObject(where) && Object.keys(where).length === 0 ? spec : { ...spec, where });
  }
}

function isRelated(value: unknown): value is Related {
  return isPlainObject(value) && "on" in value;
}

function requireNames(names: Record<string, unknown>): void {
  for (const [parameter, name] of Object.entries(names)) {
    if (typeof name !== "string" || !name) throw new TypeError(`${parameter} must be a non-empty string`);
  }
}
