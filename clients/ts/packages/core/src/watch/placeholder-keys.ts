/** Some SDKs refuse to be built without a key, though a replay sends nothing. They get a placeholder. */
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { lend, ownEnvironment } from "../environment.js";
import type { Undo } from "../patching.js";

export const PLACEHOLDER = "attest-replay-placeholder";

// What a fixture holds if the provider was called, and the variables that its SDKs read.
const KEYS = {
  '"provider": "openai"': ["OPENAI_API_KEY"],
  '"path": "/openai/': ["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
  '"provider": "anthropic"': ["ANTHROPIC_API_KEY"],
  '"path": "/v1beta/models/': ["GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
};
// An SDK reads these in place of a key above.
const OTHER_NAMES: Record<string, string> = {
  AZURE_OPENAI_API_KEY: "AZURE_OPENAI_AD_TOKEN",
  ANTHROPIC_API_KEY: "ANTHROPIC_AUTH_TOKEN",
  GOOGLE_API_KEY: "GEMINI_API_KEY",
};

export const KEY_VARIABLES = [...Object.values(KEYS).flat(), ...Object.values(OTHER_NAMES)];

export function keysNeededBy(fixture: string): string[] {
  const text = textOf(fixture);
  return Object.entries(KEYS).flatMap(([mark, names]) => (text.includes(mark) ? names : []));
}

/** Sets the missing keys of these fixtures' providers, and no others: an agent may choose its model by its keys. */
export function lendPlaceholderKeys(fixtures: string[]): Undo {
  const wanted = [...new Set(fixtures.flatMap(keysNeededBy))];
  if (wanted.length === 0) return () => {};
  // A library that loads a .env file leaves a variable alone if it is set.
  const [own, dotenv] = [ownEnvironment(), dotenvText([process.cwd(), ...fixtures.map(dirname)])];
  const isSet = (name?: string) => name && (own[name] || new RegExp(`\\b${name} *= *\\S`).test(dotenv));
  const missing = wanted.filter((name) => !isSet(name) && !isSet(OTHER_NAMES[name]));
  return lend(Object.fromEntries(missing.map((name) => [name, PLACEHOLDER])));
}

function dotenvText(starts: string[]): string {
  const folders = new Set(starts);
  for (const folder of folders) folders.add(dirname(folder));
  return [...folders]
    .map((folder) => textOf(join(folder, ".env")))
    .join("\n")
    .replace(/^\s*#.*/gm, "");
}

// A fixture that cannot be read is reported when it is replayed.
function textOf(path: string): string {
  try {
    return statSync(path).isFile() ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}
