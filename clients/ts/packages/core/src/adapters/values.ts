/** Reading libraries' objects, whose types this package does not import. */
import { inspect } from "node:util";
import { copyEvidence } from "../json.js";

// biome-ignore lint/suspicious/noExplicitAny: these objects are read member by member, and any member may be missing
export type Loose = any;

/** A JSON copy. What has no JSON form becomes text, since recording must not break the agent. */
export function asData(value: unknown): Loose {
  try {
    return copyEvidence(value, "value");
  } catch {
    return inspect(value);
  }
}

/** Text that holds a JSON object or list reads as that value. */
export function parsed(value: unknown): Loose {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}

export function argumentsOf(given: unknown): Loose {
  if (typeof given !== "string") return given ?? undefined;
  const value = parsed(given);
  if (typeof value === "object" && !Array.isArray(value)) return value;
  return given.trim() ? { raw_arguments: given } : {};
}

export interface Tokens {
  input?: number;
  output?: number;
  total?: number;
}

/** Token counts under any of the names that the providers give them. */
export function tokensOf(usage: Loose): Tokens {
  const count = (...names: string[]) => names.map((name) => usage?.[name]).find(Number.isFinite);
  const input = count("input_tokens", "prompt_tokens", "promptTokens", "promptTokenCount", "prompt_eval_count");
  const output = count("output_tokens", "completion_tokens", "completionTokens", "candidatesTokenCount", "eval_count");
  const total = count("total_tokens", "totalTokens", "totalTokenCount") ?? sumOf([input, output]);
  return input || output || total ? { input, output, total } : {};
}

/** A sum with a part missing would let a limit pass, so it stays unset. */
export function sumOf(parts: readonly (number | undefined)[]): number | undefined {
  if (parts.length === 0 || parts.includes(undefined)) return undefined;
  return (parts as number[]).reduce((sum, part) => sum + part);
}
