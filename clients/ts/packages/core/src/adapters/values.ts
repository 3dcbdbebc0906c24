/** Reading libraries' objects, whose types this package does not import. */
import { inspect } from "node:util";
import { copyEvidence } from "../json.js";

// biome-ignore lint/suspicious/noExplicitAny: these objects are read member by member, and any member may be missing
export type Loose = any;

// How far asData looks inside a value for the parts that do have a JSON form.
const SALVAGE_DEPTH = 8;

/** A JSON copy. What has no JSON form becomes text, since recording must not break the agent. */
export function asData(value: unknown, depth = 0): Loose {
  try {
    return copyEvidence(value, "value");
  } catch {
    const members = depth < SALVAGE_DEPTH && value ? Object.entries(value) : [];
    if (members.length === 0) return inspect(value);
    const copies = members.map(([name, member]) => [name, asData(member, depth + 1)]);
    return Array.isArray(value) ? copies.map(([, copy]) => copy) : Object.fromEntries(copies);
  }
}

/** The OpenAI Agents SDK's RunState as data, without the application's own context, which may hold keys. */
export function runState(state: Loose): Loose {
  const saved = typeof state?.getInterruptions === "function" ? state.toJSON() : undefined;
  return saved && { ...saved, context: { usage: saved.context?.usage } };
}
