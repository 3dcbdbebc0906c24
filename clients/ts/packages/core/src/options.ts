import { isPlainObject } from "./json.js";

/**
 * Refuses an option that is not known. Vitest does not check types, and a typo such as `case_sensitive`
 * must not weaken a check.
 */
export function known<T extends object>(options: T | undefined, ...names: (keyof T & string)[]): Partial<T> {
  if (options === undefined) return {};
  const allowed = names.length ? `the options here are ${names.join(", ")}` : "there are no options here";
  if (!isPlainObject(options)) throw new TypeError(`options must be an object, not ${String(options)}; ${allowed}`);
  const unknown = Object.keys(options).find((name) => !(names as string[]).includes(name));
  if (unknown !== undefined) throw new TypeError(`unknown option "${unknown}"; ${allowed}`);
  return options;
}

export function requireRange(name: string, value: number, least: number, most = Number.POSITIVE_INFINITY): number {
  if (Number.isFinite(value) && value >= least && value <= most) return value;
  const range = Number.isFinite(most) ? `from ${least} to ${most}` : `of at least ${least}`;
  throw new RangeError(`${name} must be a number ${range}, not ${value}`);
}

export function requireCount(name: string, value: number, least = 1): number {
  if (Number.isInteger(value) && value >= least) return value;
  throw new RangeError(`${name} must be a whole number of at least ${least}, not ${value}`);
}
