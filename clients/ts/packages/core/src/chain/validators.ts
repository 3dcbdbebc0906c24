/**
 * Checks that only JavaScript can run: a Standard Schema such as Zod's, and arguments that hold a regex or a matcher.
 * A schema is not converted to JSON Schema, which would lose its refinements. The engine picks the values, they are
 * judged here, and the verdicts go back in the spec. See `attestd/checks/validators.py`.
 */
import { createHash } from "node:crypto";
import { inspect, types } from "node:util";
import { copyOperand, isPlainObject } from "../json.js";
import type { Assertion, JsonObject, Trace } from "../proto.js";
import { shared } from "../shared.js";
import type { Selected } from "../wire.generated.js";

type Issue = { readonly message: string; readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] };
type Outcome = { readonly issues?: readonly Issue[] };

/** What is used of https://standardschema.dev. */
export interface StandardSchema {
  readonly "~standard": {
    readonly vendor: string;
    validate(value: unknown): Outcome | Promise<Outcome>;
    readonly jsonSchema?: { input(options: { target: string }): object };
  };
}

export interface Validator {
  /** It is a part of the assertion's id. */
  name: string;
  /** Empty if there is none. */
  problemWith(value: unknown): Promise<string>;
}

interface Matcher {
  asymmetricMatch(value: unknown): boolean;
  toAsymmetricMatcher?(): string;
}

/** By spec. */
export const validators = shared("validators", () => new WeakMap<object, Validator>());

export function isStandardSchema(value: unknown): value is StandardSchema {
  if (typeof (value as StandardSchema | undefined)?.["~standard"]?.validate !== "function") return false;
  // The JSON Schema that Zod writes has a hidden member of this name.
  return !isPlainObject(value) || Object.keys(value).includes("~standard");
}

function isMatcher(value: unknown): value is Matcher {
  return typeof (value as Matcher | undefined)?.asymmetricMatch === "function";
}

function membersOf(value: unknown): [string, unknown][] | undefined {
  return Array.isArray(value) || isPlainObject(value) ? Object.entries(value) : undefined;
}

export function needsValidator(wanted: unknown): boolean {
  if (isStandardSchema(wanted) || types.isRegExp(wanted) || isMatcher(wanted)) return true;
  return membersOf(wanted)?.some(([, member]) => needsValidator(member)) ?? false;
}

/** Objects may have further keys, unless `isExact`. */
export function validatorOf(wanted: unknown, isExact = false): Validator {
  return { name: nameOf(wanted), problemWith: (value) => difference(wanted, value, [], isExact) };
}

/** The assertion with its validator's verdicts, if it has one. */
export async function withVerdicts(
  assertion: Assertion,
  trace: Trace,
  client: { sendRequest(method: string, params: object): Promise<unknown> },
): Promise<Assertion> {
  const { spec } = assertion;
  const validator = validators.get(spec);
  if (!validator) return assertion;
  const target = spec.target ?? `steps[?name=='${spec.tool}'].args`;
  const { values } = (await client.sendRequest("select_values", { trace, target, agent: spec.agent })) as Selected;
  const verdicts: JsonObject = {};
  for (const [digest, value] of Object.entries(values)) {
    verdicts[digest] = (await validator.problemWith(value)).slice(0, 500).toWellFormed();
  }
  return { ...assertion, spec: { ...spec, verdicts } };
}

async function difference(wanted: unknown, actual: unknown, path: string[], isExact: boolean): Promise<string> {
  const differs = () =>
    `${path.join(".") || "it"} is ${JSON.stringify(actual) ?? "absent"}, expected ${nameOf(wanted)}`;
  if (isStandardSchema(wanted)) {
    const { issues } = await wanted["~standard"].validate(actual);
    return issues ? issues.map((issue) => issueText(issue, path)).join("; ") || differs() : "";
  }
  if (types.isRegExp(wanted)) {
    // A model may write an id as a number, which must not slip past `.not`.
    const isText = typeof actual === "string" || typeof actual === "number";
    return isText && String(actual).search(wanted) >= 0 ? "" : differs();
  }
  if (isMatcher(wanted)) return wanted.asymmetricMatch(actual) ? "" : differs();
  const [members, found] = [membersOf(wanted), new Map(membersOf(actual))];
  if (!members) return copyOperand(wanted, "spec.args") === actual ? "" : differs();
  if (!membersOf(actual) || Array.isArray(wanted) !== Array.isArray(actual)) return differs();
  if (Array.isArray(wanted) && found.size !== members.length) return differs();
  for (const [key, member] of members) {
    const problem = await difference(member, found.get(key), [...path, key], isExact);
    if (problem) return problem;
    found.delete(key);
  }
  const [extra] = found.keys();
  return isExact && extra !== undefined ? `${[...path, extra].join(".")} is not expected` : "";
}

function issueText({ message, path = [] }: Issue, above: string[]): string {
  const keys = [...above, ...Array.from(path, (step) => String(typeof step === "object" ? step.key : step))];
  return `${keys.join(".") || "it"}: ${message}`;
}

/** Throws for a value that a spec cannot hold. */
function nameOf(wanted: unknown, path = "args"): string {
  if (isStandardSchema(wanted)) return `${wanted["~standard"].vendor} schema${fingerprint(wanted)}`;
  if (types.isRegExp(wanted)) return String(wanted);
  if (isMatcher(wanted)) {
    const { sample } = wanted as { sample?: unknown };
    return wanted.toAsymmetricMatcher?.() ?? `${wanted} ${inspect(sample, { breakLength: Number.POSITIVE_INFINITY })}`;
  }
  if (Array.isArray(wanted)) return `[${wanted.map((item, at) => nameOf(item, `${path}[${at}]`)).join(", ")}]`;
  const members = membersOf(wanted)?.map(([key, member]) => `${key}: ${nameOf(member, `${path}.${key}`)}`);
  return members ? `{${members.sort().join(", ")}}` : JSON.stringify(copyOperand(wanted, `spec.${path}`));
}

/** So that a baseline can tell that the schema was changed, where its library can say what it is. */
function fingerprint(schema: StandardSchema): string {
  try {
    const json = JSON.stringify(schema["~standard"].jsonSchema?.input({ target: "draft-2020-12" }), withoutDefaults);
    return ` ${createHash("sha256").update(json).digest("hex").slice(0, 8)}`;
  } catch {
    return "";
  }
}

// A default may be made anew each time, as a date is.
function withoutDefaults(key: string, value: unknown): unknown {
  return key === "default" ? undefined : value;
}
