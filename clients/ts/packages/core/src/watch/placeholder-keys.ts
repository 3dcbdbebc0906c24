/** Some SDKs refuse to be built without a key, though a replay sends nothing. They get a placeholder. */
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { lend, ownEnvironment } from "../environment.js";
import type { Undo } from "../patching.js";
import { AI_SDK_KEYS, KEYS, PLACEHOLDER_KEY } from "../rules.generated.js";

/** For each key that these fixtures' providers need, the variables that can hold it. The first gets the placeholder. */
function keysNeededBy(fixtures: string[]): string[][] {
  const marks = new Set(
    fixtures.map(textOf).flatMap((text) => Object.keys(KEYS).filter((mark) => text.includes(mark))),
  );
  const keys = Object.entries(KEYS).flatMap(([mark, names]) => (marks.has(mark) ? [names] : []));
  const ofAiSdk = Object.entries(AI_SDK_KEYS).filter(([usual]) => keys.flat().includes(usual));
  return [...keys, ...ofAiSdk.map(([, name]) => [name])];
}

/** Sets the missing keys of these fixtures' providers, and no others: an agent may choose its model by its keys. */
export function lendPlaceholderKeys(fixtures: string[]): Undo {
  const wanted = keysNeededBy(fixtures);
  if (wanted.length === 0) return () => {};
  // A library that loads a .env file leaves a variable alone if it is set.
  const [own, dotenv] = [ownEnvironment(), dotenvText([process.cwd(), ...fixtures.map(dirname)])];
  const isSet = (name: string) => own[name] || new RegExp(`\\b${name} *= *\\S`).test(dotenv);
  const missing = wanted.filter((names) => !names.some(isSet));
  return lend(Object.fromEntries(missing.map(([name]) => [name, PLACEHOLDER_KEY])));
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
